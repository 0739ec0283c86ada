"""leakloop and eager PyTorch side by side, on one thread."""

import ast
import functools
import gc
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from argparse import Namespace
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any

from bench.programs import PATTERNS, ROOT, leakloop, map_in_forks, one_core, run_program, timed

GENERATED_LOOPS = 3000
LOOPS_ON_A_GPU = 500
LOOPS_A_TURN = 500
STACKS = {
    "trainer_steady.py": ("max_steps=80", "max_steps=1100"),
    "generate_steady.py": ("range(40)", "range(2000)"),
    "ppo_callback.py": ("learn(1536", "learn(36864"),
}
"""Each script, with the change that makes it run for more than 30 seconds."""


def prepare_pytorch(device: str = "cpu") -> None:
    import torch
    from leakloop.worker.runner import ignore_moves

    ignore_moves(device)
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    gc.disable()  # its pauses would count against PyTorch
    print(f"PyTorch {torch.__version__}")


@functools.cache
def start_device(device: str) -> None:
    """Once for each process. No fork can use CUDA after its parent has, so only forks call this."""
    from leakloop.worker.runner import start_cuda

    if device == "cuda":
        start_cuda()


def time_on_pytorch(source: str, iterations: int, device: str = "cpu") -> float:
    """The seconds of a loop's set-up and that many iterations. Compiling the text is not counted."""
    import torch
    from leakloop.worker.runner import on_device

    start_device(device)
    tree = ast.parse(source)
    loop = tree.body[-1]
    assert isinstance(loop, ast.For)
    loop.iter = ast.parse(f"range({iterations})", mode="eval").body
    code = on_device(compile(ast.fix_missing_locations(tree), "loop", "exec"), device)
    start = time.perf_counter()
    exec(code, {"print": lambda *values: None})
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - start


def compare_patterns(device: str) -> None:
    """Opening the device is counted for neither."""
    opening = min(timed("check", "--device", device, PATTERNS / "basic_train.py")[1] for _repeat in range(3))
    for name, repeats in [("gru_detached.py", 5), ("function_applied_twice.py", 1 if device == "cpu" else 3)]:
        runs = [timed("check", "--device", device, PATTERNS / name) for _repeat in range(repeats)]
        ours = min(seconds for _, seconds in runs) - opening
        time_it = functools.partial(time_on_pytorch, (PATTERNS / name).read_text(), device=device)
        theirs = min(map_in_forks(time_it, [report["iterations"] for report, _ in runs]))
        print(f"{name}: leakloop {ours:.3f} s, PyTorch {theirs:.3f} s, ratio {ours / theirs:.2f}")


def cpu_device(_: Namespace) -> None:
    """The cpu device against PyTorch, on two patterns at full size."""
    prepare_pytorch()
    compare_patterns("cpu")


def gpu(_: Namespace) -> None:
    """The cuda device against PyTorch on the same GPU: generated loops, and two patterns at full size."""
    prepare_pytorch("cuda")
    compare_loops(LOOPS_ON_A_GPU, "cuda", "cuda")
    compare_patterns("cuda")


def seconds_or_excuse(sample: dict[str, Any], device: str) -> float | str:
    if sample["verdict"] not in ("steady", "grows"):
        return f"the verdict is {sample['verdict']}"
    try:
        # The better of two, because the first use of an op loads code.
        return min(time_on_pytorch(sample["loop"], len(sample["bytes"]), device) for _repeat in range(2))
    except Exception as error:
        return "PyTorch raises: " + str(error).partition("\n")[0][:60]


def time_side_by_side(
    count: int, our_device: str = "meta", device: str = "cpu"
) -> tuple[list[tuple[float, float]], Counter[str]]:
    """Our seconds and PyTorch's for each generated loop that runs to its end, and why the others were left out."""
    times = []
    left_out: Counter[str] = Counter()
    # In turns, because a shared machine's speed drifts.
    for first in range(0, count, LOOPS_A_TURN):
        lines = run_program("leakloop-sample", first, min(LOOPS_A_TURN, count - first), our_device).splitlines()
        samples = list(map(json.loads, lines))
        for sample, theirs in zip(
            samples, map_in_forks(functools.partial(seconds_or_excuse, device=device), samples), strict=True
        ):
            if isinstance(theirs, float):
                times.append((sample["seconds"], theirs))
            else:
                left_out[theirs or "PyTorch crashes"] += 1
    return times, left_out


def throughput(_: Namespace) -> None:
    """Generating, running and checking loops on meta, against PyTorch merely running them."""
    prepare_pytorch()
    compare_loops(GENERATED_LOOPS, "meta", "cpu")


def compare_loops(count: int, our_device: str, device: str) -> None:
    times, left_out = time_side_by_side(count, our_device, device)
    if not times:
        sys.exit(f"no loop ran on both, because {left_out.most_common(1)[0][0]}")
    ours, theirs = map(sum, zip(*times, strict=True))
    print(
        f"{len(times):,} loops: leakloop {len(times) / ours:,.0f} a second, PyTorch {len(times) / theirs:,.0f}; "
        f"ratio {theirs / ours:.1f}, and {median(b / a for a, b in times):.1f} for the median loop"
    )
    for reason, how_many in left_out.most_common():
        print(f"{how_many} left out, because {reason}")


def worker(_: Namespace) -> None:
    """Loops a second that `prop --target torch` checks on one core, its worker included, with known findings muted."""
    known = ROOT / "corpus/pytorch/known.txt"
    options = ["--target", "torch", "--only", "loops", "--python", sys.executable, "--mute", known]
    with tempfile.TemporaryDirectory() as out, one_core():
        start, whole = (leakloop("prop", "--seed", 1, "--runs", runs, "--out", out, *options) for runs in (1, 20_000))
    rate = whole["loops"] / (whole["seconds"] - start["seconds"])
    print(f"{rate:,.0f} a second, after {start['seconds']:.1f} s of starting")


def watch_overhead(_: Namespace) -> None:
    """The processor time of whole processes on real stacks: alone, under `watch`, and under Memray."""
    launchers = [[], [str(ROOT / "python/leakloop/start.py"), "watch"], ["-m", "memray", "run", "-f", "-o", "out.bin"]]
    for name, longer in STACKS.items():
        # The three share one core at the same time, so that a drift in the machine's speed meets all alike.
        with tempfile.TemporaryDirectory() as folder, one_core():
            Path(folder, name).write_text((ROOT / "tests/data/watching" / name).read_text().replace(*longer))
            with ThreadPoolExecutor() as pool:
                commands = ([sys.executable, *launcher, name] for launcher in launchers)
                alone, watched, profiled = pool.map(functools.partial(processor_seconds, folder=folder), commands)
        print(
            f"{name}: {alone:.1f} s alone; {watched / alone:.2f} times that watched, {profiled / alone:.2f} in Memray",
            flush=True,
        )


def processor_seconds(command: list[str], folder: str) -> float:
    """They include those of the children that it has waited for."""
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as job:
        assert job.stdout is not None
        output = job.stdout.read()
        usage = os.wait4(job.pid, 0)[2]
    if "LOOP CPU" not in output:
        raise RuntimeError(output)
    return usage.ru_utime + usage.ru_stime
