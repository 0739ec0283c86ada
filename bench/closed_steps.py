"""Closed steps on PyTorch: what checking them costs beside running them bare."""

import contextlib
import gc
import json
import os
import sys
import time
import warnings
from argparse import Namespace
from statistics import median
from typing import Any

from bench.programs import one_core, run_program

STEPS = 10_000
STEPS_A_PROCESS = 1000


def bare_seconds(sample: dict[str, Any], names: dict[str, Any], executed: set[str]) -> float:
    """The time to compile the step and run it as often as the check did."""
    for setup in sample["setups"]:
        if setup not in executed:
            executed.add(setup)
            exec(setup, names)
    start = time.perf_counter()
    with contextlib.suppress(Exception):
        exec(sample["step"].replace("range(100)", f"range({sample['runs']})"), names)
    return time.perf_counter() - start


def time_in_child(samples: list[dict[str, Any]]) -> list[float]:
    """A step can crash PyTorch or leave a mode open. The child ends there, and gives the times before it."""
    from leakloop.worker import pytorch

    reading, writing = os.pipe()
    if os.fork() == 0:
        try:
            for descriptor in (1, 2):
                os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
            clean = pytorch.global_state()
            executed: set[str] = set()
            for sample in samples:
                os.write(writing, b"%f\n" % bare_seconds(sample, vars(sys.modules["__main__"]), executed))
                if pytorch.global_state() != clean:
                    break
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading) as pipe:
        times = list(map(float, pipe))
    os.wait()
    return times


def steps(_: Namespace) -> None:
    """Generating and checking closed steps on PyTorch on one core, against running them bare."""
    from leakloop.worker import pytorch

    warnings.simplefilter("ignore")
    pytorch.prepare()
    gc.disable()
    pairs: list[tuple[float, float]] = []
    with one_core():
        left = list(map(json.loads, run_program("leakloop-sample-steps", "torch", sys.executable, STEPS).splitlines()))
        while left:
            times = time_in_child(left[:STEPS_A_PROCESS])
            pairs += zip((sample["seconds"] for sample in left), times, strict=False)
            left = left[len(times) + 1 :]
    checked, bare = map(sum, zip(*pairs, strict=True))
    print(
        f"{len(pairs):,} steps: {len(pairs) / checked:,.0f} a second checked, and {len(pairs) / bare:,.0f} bare; "
        f"ratio {checked / bare:.1f}, and {median(a / b for a, b in pairs):.1f} for the median step"
    )
