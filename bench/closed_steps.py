"""Closed steps on PyTorch: what checking them costs beside running them bare."""

import contextlib
import gc
import json
import sys
import time
import warnings
from argparse import Namespace
from statistics import median
from typing import Any

from bench.programs import map_in_forks, one_core, run_program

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


def steps(_: Namespace) -> None:
    """Generating and checking closed steps on PyTorch on one core, against running them bare."""
    from leakloop.worker import pytorch

    warnings.simplefilter("ignore")
    pytorch.prepare()
    gc.disable()
    clean, executed = pytorch.global_state(), set[str]()

    def time_bare(sample: dict[str, Any]) -> float:
        seconds = bare_seconds(sample, vars(sys.modules["__main__"]), executed)
        if pytorch.global_state() != clean:
            sys.exit()  # The step has left a mode open.
        return seconds

    pairs: list[tuple[float, float]] = []
    with one_core():
        lines = run_program("leakloop-sample-steps", "torch", sys.executable, STEPS).splitlines()
        for first in range(0, len(lines), STEPS_A_PROCESS):
            samples = list(map(json.loads, lines[first : first + STEPS_A_PROCESS]))
            timed = zip(samples, map_in_forks(time_bare, samples), strict=True)
            pairs += [(sample["seconds"], seconds) for sample, seconds in timed if seconds is not None]
    checked, bare = map(sum, zip(*pairs, strict=True))
    print(
        f"{len(pairs):,} steps: {len(pairs) / checked:,.0f} a second checked, and {len(pairs) / bare:,.0f} bare; "
        f"ratio {checked / bare:.1f}, and {median(a / b for a, b in pairs):.1f} for the median step"
    )
