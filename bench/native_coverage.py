"""What SanitizerCoverage is worth to `check_op`, on a leak behind three nested conditions."""

import tempfile
import time
from argparse import Namespace
from pathlib import Path
from statistics import median

SOURCE = Path(__file__).parent.parent / "tests/data/extension/gated_op.cpp"
SEEDS = range(1, 6)
SECONDS = 30


def coverage(_: Namespace) -> None:
    """One C++ op, built with coverage and without it, each fuzzed for the same time."""
    import leakloop
    import torch
    from torch.utils import cpp_extension

    example = (torch.rand(2, 4, requires_grad=True), 3)
    leakloop.check_op(torch.sum, example[:1], runs=1)  # No time below then includes the start of PyTorch.
    for name, flags in [("with_coverage", leakloop.coverage_flags()), ("without_coverage", ["-g1"])]:
        with tempfile.TemporaryDirectory() as folder:
            module = cpp_extension.load(name, [str(SOURCE)], extra_cflags=["-O2", *flags], build_directory=folder)
            found, steps = [], []
            for seed in SEEDS:
                start = time.monotonic()
                try:
                    steps.append(leakloop.check_op(module.gated, example, seconds=SECONDS, seed=seed, out=folder).steps)
                except AssertionError:
                    found.append(time.monotonic() - start)
        print(f"{name}: found with {len(found)} of {len(SEEDS)} seeds in {SECONDS} s each", end="")
        print(f"; reported after a median of {median(found):.1f} s" if found else "", end="")
        print(f"; a miss has run a median of {median(steps):.0f} steps" if steps else "")
