"""leakloop and eager PyTorch side by side, on one thread."""

import ast
import gc
import json
import time
import warnings
from argparse import Namespace
from statistics import median

from bench.programs import PATTERNS, run_program, timed

GENERATED_LOOPS = 3000


def prepare_pytorch() -> None:
    import torch

    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    gc.disable()  # its pauses would count against PyTorch
    print(f"PyTorch {torch.__version__}")


def time_on_pytorch(source: str, iterations: int) -> float:
    """Of the set-up and that many iterations; compiling the text is not counted."""
    tree = ast.parse(source)
    loop = tree.body[-1]
    assert isinstance(loop, ast.For)
    loop.iter = ast.parse(f"range({iterations})", mode="eval").body
    code = compile(ast.fix_missing_locations(tree), "loop", "exec")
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
        print(
            f"{name}: leakloop {min(ours):.2f} s, PyTorch {min(theirs):.2f} s, ratio {min(ours) / min(theirs):.2f}"
        )


def throughput(_: Namespace) -> None:
    """Generating, running and checking loops on meta, against PyTorch merely running them."""
    prepare_pytorch()
    times = []
    for line in run_program("leakloop-sample", 0, GENERATED_LOOPS).splitlines():
        sample = json.loads(line)
        if sample["verdict"] not in ("steady", "grows"):
            continue
        try:
            # The better of two, because the first use of an op loads code.
            theirs = min(time_on_pytorch(sample["loop"], len(sample["bytes"])) for _repeat in range(2))
        except RuntimeError:
            continue
        times.append((sample["seconds"], theirs))
    ours, theirs = map(sum, zip(*times, strict=True))
    print(
        f"{len(times):,} loops: leakloop {len(times) / ours:,.0f} a second, PyTorch {len(times) / theirs:,.0f}; "
        f"ratio {theirs / ours:.1f}, and {median(b / a for a, b in times):.1f} for the median loop"
    )
