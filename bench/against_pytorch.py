"""leakloop and eager PyTorch side by side, on one thread."""

import ast
import gc
import json
import re
import subprocess
import sys
import tempfile
import time
import warnings
from argparse import Namespace
from collections import Counter
from pathlib import Path
from statistics import median
from typing import Any

from bench.programs import PATTERNS, PROGRAMS, ROOT, leakloop, map_in_forks, one_core, run_program, timed

GENERATED_LOOPS = 3000
LOOPS_A_TURN = 500
TRAINING_SCRIPT = """
import time, torch
torch.set_num_threads(1)
layer = torch.nn.TransformerEncoderLayer(64, 4, 256, batch_first=True)
model = torch.nn.TransformerEncoder(layer, 6, enable_nested_tensor=False)
optimizer = torch.optim.AdamW(model.parameters())
for step in range(101):
    start = time.process_time() if step == 1 else start if step else 0
    optimizer.zero_grad()
    model(torch.rand(12, 40, 64)).pow(2).mean().backward()
    optimizer.step()
print("step", (time.process_time() - start) / 100)
"""


def prepare_pytorch() -> None:
    import torch
    from leakloop.worker.runner import ignore_cuda_calls

    ignore_cuda_calls()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    gc.disable()  # its pauses would count against PyTorch
    print(f"PyTorch {torch.__version__}")


def time_on_pytorch(source: str, iterations: int) -> float:
    """The seconds of a loop's set-up and that many iterations, on the cpu. Compiling the text is not counted."""
    from leakloop.worker.runner import on_cpu

    tree = ast.parse(source)
    loop = tree.body[-1]
    assert isinstance(loop, ast.For)
    loop.iter = ast.parse(f"range({iterations})", mode="eval").body
    code = on_cpu(compile(ast.fix_missing_locations(tree), "loop", "exec"))
    start = time.perf_counter()
    exec(code, {"print": lambda *values: None})
    return time.perf_counter() - start


def cpu_device(_: Namespace) -> None:
    """The cpu device against PyTorch, on two patterns at full size."""
    prepare_pytorch()
    for name, repeats in [("gru_detached.py", 5), ("function_applied_twice.py", 1)]:
        ours, theirs = [], []
        for _repeat in range(repeats):
            report, seconds = timed("check", "--device", "cpu", PATTERNS / name)
            ours.append(seconds)
            theirs.append(time_on_pytorch((PATTERNS / name).read_text(), report["iterations"]))
        print(f"{name}: leakloop {min(ours):.2f} s, PyTorch {min(theirs):.2f} s, ratio {min(ours) / min(theirs):.2f}")


def seconds_or_excuse(sample: dict[str, Any]) -> float | str:
    if sample["verdict"] not in ("steady", "grows"):
        return f"the verdict is {sample['verdict']}"
    try:
        # The better of two, because the first use of an op loads code.
        return min(time_on_pytorch(sample["loop"], len(sample["bytes"])) for _repeat in range(2))
    except Exception as error:
        return "PyTorch raises: " + str(error).partition("\n")[0][:60]


def time_side_by_side(count: int) -> tuple[list[tuple[float, float]], Counter[str]]:
    """Our seconds and PyTorch's for each generated loop that runs to its end, and why the others were left out."""
    times = []
    left_out: Counter[str] = Counter()
    # In turns, because a shared machine's speed drifts.
    for first in range(0, count, LOOPS_A_TURN):
        lines = run_program("leakloop-sample", first, min(LOOPS_A_TURN, count - first)).splitlines()
        samples = list(map(json.loads, lines))
        for sample, theirs in zip(samples, map_in_forks(seconds_or_excuse, samples), strict=True):
            if isinstance(theirs, float):
                times.append((sample["seconds"], theirs))
            else:
                left_out[theirs or "PyTorch crashes"] += 1
    return times, left_out


def throughput(_: Namespace) -> None:
    """Generating, running and checking loops on meta, against PyTorch merely running them."""
    prepare_pytorch()
    times, left_out = time_side_by_side(GENERATED_LOOPS)
    ours, theirs = map(sum, zip(*times, strict=True))
    print(
        f"{len(times):,} loops: leakloop {len(times) / ours:,.0f} a second, PyTorch {len(times) / theirs:,.0f}; "
        f"ratio {theirs / ours:.1f}, and {median(b / a for a, b in times):.1f} for the median loop"
    )
    for reason, count in left_out.most_common():
        print(f"{count} left out, because {reason}")


def worker(_: Namespace) -> None:
    """Loops a second that `prop --target torch` checks on one core, its worker included, with known findings muted."""
    known = ROOT / "corpus/pytorch/known.txt"
    options = ["--target", "torch", "--only", "loops", "--python", sys.executable, "--mute", known]
    with tempfile.TemporaryDirectory() as out, one_core():
        start, whole = (leakloop("prop", "--seed", 1, "--runs", runs, "--out", out, *options) for runs in (1, 20_000))
    rate = whole["loops"] / (whole["seconds"] - start["seconds"])
    print(f"{rate:,.0f} a second, after {start['seconds']:.1f} s of starting")


def watch_overhead(_: Namespace) -> None:
    """The processor time of a transformer's training step, under `watch` and under plain Python."""
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "train.py")
        script.write_text(TRAINING_SCRIPT)
        commands = [[sys.executable], [str(PROGRAMS / "leakloop"), "watch", "--python", sys.executable]]
        times: list[list[float]] = [[], []]
        for _repeat in range(3):
            for command, found in zip(commands, times, strict=True):
                output = subprocess.run([*command, str(script)], capture_output=True, text=True, check=True).stdout
                found.append(float(re.findall(r"step (\S+)", output)[0]))
    plain, watched = map(min, times)
    print(f"{1000 * plain:.1f} ms a step, and {1000 * watched:.1f} ms watched: {100 * (watched / plain - 1):+.1f}%")
