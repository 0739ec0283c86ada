"""How leakloop's own time and memory grow."""

import json
import os
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from pathlib import Path

from bench.programs import ONE_THREAD, PATTERNS, PROGRAMS, leakloop, one_core, run_program, timed

JOBS_SECONDS = 15
SEARCH_SECONDS = 10
SEARCH_TURNS = 4
CAMPAIGN_MINUTES = 10
MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def jobs(_: Namespace) -> None:
    """Loops a second on the healthy engine, with one job and with two."""
    for command in ("prop", "fuzz"):
        rates = [0.0, 0.0]
        # The best of three each, in turns, because a shared machine's speed drifts.
        for count in (1, 2) * 3:
            result = leakloop(command, "--device", "cpu", "--seed", 1, "--time", JOBS_SECONDS, "--jobs", count)
            rates[count - 1] = max(rates[count - 1], result["loops"] / result["seconds"])
        print(f"{command}: {rates[0]:,.0f} a second; with --jobs 2, {rates[1]:,.0f}, ratio {rates[1] / rates[0]:.2f}")


def searches(options: Namespace) -> None:
    """Loops a second that `prop` and `fuzz` check on the cpu device, with all their processes on one core."""
    commands = {"prop": [PROGRAMS / "leakloop", "prop"], "fuzz": [PROGRAMS / "leakloop", "fuzz"]}
    if options.against:
        commands |= {f"{command} of {options.against}": [options.against, command] for command in ("prop", "fuzz")}
    loops = dict.fromkeys(commands, 0)
    seconds = dict.fromkeys(commands, 0.0)
    with one_core():
        # In turns, because a shared machine's speed drifts.
        for seed in range(1, SEARCH_TURNS + 1):
            for name, command in commands.items():
                arguments = [*command, "--device", "cpu", "--seed", seed, "--time", SEARCH_SECONDS, "--json"]
                result = json.loads(subprocess.run(list(map(str, arguments)), capture_output=True, check=True).stdout)
                loops[name] += result["loops"]
                seconds[name] += result["seconds"]
    for name in commands:
        rate = loops[name] / seconds[name]
        print(f"{name}: {rate:,.0f} a second, {rate * seconds['prop'] / loops['prop']:.2f} times prop")


def resident_mib(pid: int) -> float:
    """Of a process and its descendants."""
    folder = Path(f"/proc/{pid}")
    own = int((folder / "statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20
    children = (folder / f"task/{pid}/children").read_text().split()
    return own + sum(resident_mib(int(child)) for child in children)


def campaign_memory(_: Namespace) -> None:
    """The resident memory of a long campaign, minute by minute."""
    with tempfile.TemporaryDirectory() as out:
        limit = str(60 * CAMPAIGN_MINUTES + 2)
        command = [str(PROGRAMS / "leakloop"), "fuzz", "--seed", "1", "--time", limit, "--out", out]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as campaign:
            for minute in range(1, CAMPAIGN_MINUTES + 1):
                samples = []
                for _second in range(59):
                    time.sleep(1)
                    samples.append(resident_mib(campaign.pid))
                print(f"minute {minute}: {min(samples):.0f} to {max(samples):.0f} MiB", flush=True)


def check_cost(_: Namespace) -> None:
    """The time and memory of `check` on the patterns, and its time on long loops."""
    costs = []
    for path in sorted(PATTERNS.glob("*.py")):
        command = [str(PROGRAMS / "leakloop"), "check", "--json", str(path)]
        # A child starts with its parent's peak memory, so the parent must be a small one.
        output = subprocess.check_output([sys.executable, "-c", MEASURE, *command], env=ONE_THREAD)
        costs.append(tuple(map(float, output.split())))
    seconds, mebibytes = map(max, zip(*costs, strict=True))
    print(f"{len(costs)} patterns on meta: at most {seconds:.2f} s and {mebibytes:.0f} MiB")

    with tempfile.NamedTemporaryFile("w", suffix=".py") as file:
        for ending in ["x.sum().backward()", "total = total + x.sum()"]:
            times = []
            for count in (1000, 10_000):
                set_up = "import torch\nw = torch.rand(4, requires_grad=True)\ntotal = 0\n"
                body = ["x = w.tanh()", *["x = (x * w).tanh()"] * count, ending]
                Path(file.name).write_text(set_up + "\n    ".join(["for i in range(9):", *body]) + "\n")
                times.append(min(timed("check", file.name)[1] for _repeat in range(3)))
            print(f"`{ending}`: 1,000 statements {times[0]:.3f} s, 10,000 {times[1]:.3f} s")


def replay(_: Namespace) -> None:
    """Replaying a corpus of 10,000 generated loops."""
    with tempfile.TemporaryDirectory() as folder:
        lines = run_program("leakloop-sample", 0, 10_200).splitlines()
        # As in a campaign's corpus, which keeps none that it could not decide.
        samples = [sample for sample in map(json.loads, lines) if sample["verdict"] != "undecided"]
        for sample in samples[:10_000]:
            # A sample's verdict is under PyTorch's rules, which `replay` does not use.
            Path(folder, f"{sample['seed']}.py").write_text(sample["loop"])
        result, seconds = timed("replay", folder)
    print(f"{result['files']:,} files, {result['passed']:,} passed, in {seconds:.1f} s")
