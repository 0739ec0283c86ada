"""Measures what each run of a closed step leaves behind, through the library in steps/preload."""

from __future__ import annotations

import ctypes
import gc
import os
import sys
from collections.abc import Callable, Iterator

from leakloop.worker.crashes import Unmeasured

BLOCKS, BYTES, ALLOCATIONS, TENSORS, GARBAGE = range(5)
Reading = ctypes.c_int64 * 5

# The cache of attribute lookups keeps the names that it has seen alive.
clear_caches: Callable[[], None] = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache


def preloaded_library() -> ctypes.PyDLL:
    return ctypes.PyDLL(os.environ["LEAKLOOP_PRELOAD"])


def counts_the_heap(library: ctypes.PyDLL) -> bool:
    before, after = Reading(), Reading()
    library.leakloop_read_heap(before)
    objects = [object() for _ in range(1000)]
    library.leakloop_read_heap(after)
    return bool(after[BLOCKS] - before[BLOCKS] >= len(objects))


class Tracer:
    """Collects the lines that are reached. steps/preload/lines.cpp explains the rules and the context."""

    def __init__(self, library: ctypes.PyDLL, rules: list[str]) -> None:
        self._library = library
        self._rules = (ctypes.c_char_p * (len(rules) + 1))(*map(os.fsencode, rules))
        self._reached = ctypes.POINTER(ctypes.c_uint32)()
        self._size = 0
        self.is_on = False
        self.context = (ctypes.c_uint32 * 1).in_dll(library, "leakloop_context")

    def start(self) -> None:
        self.is_on = True
        self._library.leakloop_start_tracing(self._rules)

    def stop(self) -> None:
        if self.is_on:
            self._size = self._library.leakloop_stop_tracing(ctypes.byref(self._reached))
            self.is_on = False

    def features(self) -> list[int]:
        return list(self._reached[: self._size])


class Meter:
    """Every figure goes straight into an array that was made beforehand, or measuring would itself leave blocks."""

    def __init__(self, library: ctypes.PyDLL, live_tensors: Callable[[], int], runs: int) -> None:
        self._read_heap = library.leakloop_read_heap
        self._live_tensors = live_tensors
        self._readings = [Reading() for _ in range(runs + 1)]
        self._pairs = list(zip(self._readings, self._readings[1:]))
        self._last = self._readings[0]
        self.has_begun = False

    def _measure(self, reading: ctypes.Array[ctypes.c_int64]) -> None:
        try:
            reading[GARBAGE] = self._live_tensors()
            clear_caches()
            gc.collect()
            reading[TENSORS] = self._live_tensors()
        except Exception as error:
            raise Unmeasured from error
        reading[GARBAGE] -= reading[TENSORS]
        self._read_heap(reading)
        self._last = reading

    def runs(self, until_clean: bool, tracer: Tracer | None) -> Iterator[None]:
        """Yields once for each run. The first is traced, if there is a tracer."""
        self.has_begun = True
        gc.collect()
        gc.freeze()  # Each collection then looks only at what the step has made.
        pairs = iter(self._pairs)
        self._measure(self._readings[0])
        if tracer is not None:
            tracer.start()
        for before, after in pairs:
            yield
            if tracer is not None:
                tracer.stop()
            self._measure(after)
            is_clean = after[BLOCKS] == before[BLOCKS] and after[TENSORS] == before[TENSORS] and not after[GARBAGE]
            if is_clean and until_clean:
                return

    def figures(self) -> list[list[int]]:
        """For each run, the change in the first four figures of a reading, and the garbage."""
        finished = self._pairs[: self._readings.index(self._last)]
        return [[after[k] - before[k] for k in range(GARBAGE)] + [after[GARBAGE]] for before, after in finished]

    def blocks_released(self) -> int:
        """How many blocks have been freed since the last run, as by the end of a region around the loop."""
        last, now = self._last, Reading()
        self._measure(now)
        self._last = last
        return int(last[BLOCKS] - now[BLOCKS])
