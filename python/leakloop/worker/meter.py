"""Measures what each run of a closed step leaves behind, through the library in steps/preload."""

from __future__ import annotations

import ctypes
import functools
import gc
import itertools
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from leakloop.worker.crashes import Unmeasured
from leakloop.worker.references import References
from leakloop.worker.survivors import Survivors

# The ledger fills in the first six figures of a reading. `Remainder` in steps/runner.h has the same order.
BLOCKS, BYTES, PEAK, ALLOCATIONS, DESCRIPTORS, OVERRUNS = range(6)
TENSORS, GARBAGE_BYTES, GARBAGE_OBJECTS, CAUGHT, RISES = range(6, 11)
CUMULATIVE = (BLOCKS, BYTES, DESCRIPTORS, OVERRUNS, TENSORS, CAUGHT)
Reading = ctypes.c_int64 * 11

OUTSIDE_RUNS = 1
"""The tag of blocks that no run has made."""

MAX_WAIT_FOR_THREADS = 1.5
WATCHED_RUNS = 8
KEPT_TO_EXHAUST = 2**20
"""A step that has kept less than this is not why a device is full."""

# The cache of attribute lookups keeps the names that it has seen alive.
clear_caches: Callable[[], None] = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache


@functools.cache
def preloaded_library() -> ctypes.PyDLL:
    return ctypes.PyDLL(os.environ["LEAKLOOP_PRELOAD"])


@functools.cache
def tag_in(library: ctypes.PyDLL) -> ctypes.Array[ctypes.c_uint32]:
    """The tag that new blocks get."""
    return (ctypes.c_uint32 * 1).in_dll(library, "leakloop_tag")


def counts_the_heap(library: ctypes.PyDLL) -> bool:
    library.leakloop_begin_run(0, False)
    objects = [object() for _ in range(1000)]
    tag_in(library)[0] = OUTSIDE_RUNS
    return bool(library.leakloop_survivors_of(0) >= len(objects))


def has_other_threads() -> bool:
    return os.stat("/proc/self/task").st_nlink > 3


def wait_for_threads() -> None:
    """They may need Python's lock, which only a library of this kind gives up."""
    _library_without_lock().leakloop_wait_for_threads()


@functools.cache
def _library_without_lock() -> ctypes.CDLL:
    return ctypes.CDLL(os.environ["LEAKLOOP_PRELOAD"])


class Tracer:
    """Collects the lines and the native edges that are reached. steps/preload/lines.cpp explains the rules."""

    def __init__(self, library: ctypes.PyDLL, rules: list[str]) -> None:
        self._library = library
        self._rules = (ctypes.c_char_p * (len(rules) + 1))(*map(os.fsencode, rules))
        self._reached = ctypes.POINTER(ctypes.c_uint32)()
        self._edges = ctypes.POINTER(ctypes.c_uint32)()
        self._size = self._edge_count = 0
        self.is_on = False
        self.context = (ctypes.c_uint32 * 1).in_dll(library, "leakloop_context")

    def start(self) -> None:
        self.is_on = True
        self._library.leakloop_start_tracing(self._rules)
        self._library.leakloop_start_edges()

    def stop(self) -> None:
        if self.is_on:
            self._size = self._library.leakloop_stop_tracing(ctypes.byref(self._reached))
            self._edge_count = self._library.leakloop_stop_edges(ctypes.byref(self._edges))
            self.is_on = False

    def features(self) -> list[int]:
        return list(self._reached[: self._size])

    def native_coverage(self) -> dict[str, Any]:
        if not self._edge_count:
            return {}
        compared = ctypes.POINTER(ctypes.c_int64)()
        numbers = compared[: self._library.leakloop_read_comparisons(ctypes.byref(compared))]
        return {"native_features": self._edges[: self._edge_count], "comparisons": numbers}


class Meter:
    """Serves one request, whose `calls` say how often each run calls the step."""

    def __init__(
        self, library: ctypes.PyDLL, live_tensors: Callable[[], int], counts_any_garbage: bool, request: dict[str, Any]
    ) -> None:
        self._library = library
        self._live_tensors = live_tensors
        self._request = request
        self._readings: list[Any] = []
        self._counts_any_garbage = counts_any_garbage
        self.tag = tag_in(library)
        self.caught = 0
        self.is_on_device = False
        self.keep_to_thread: Callable[[bool], object] | None = None
        self.references: Callable[[], References | None] = lambda: None
        """This is asked when the loop begins, by which time a script has loaded its libraries."""
        self._references: References | None = None
        self.reply: dict[str, Any] = {}

    @property
    def has_begun(self) -> bool:
        return bool(self._readings)

    def _follow_calls(self, is_on: bool) -> None:
        """Only this thread's calls are followed, so meanwhile a device's backward pass must run on it too."""
        if self.keep_to_thread is not None:
            self.keep_to_thread(is_on)
        self._library.leakloop_follow_calls(is_on)

    def has_seen_overrun(self) -> bool:
        figures = (ctypes.c_int64 * (OVERRUNS + 1))()
        self._library.leakloop_read_ledger(figures)
        return bool(figures[OVERRUNS] > 0)

    def _measure(self) -> Any:
        reading = Reading()
        try:
            if self.is_on_device:
                wait_for_threads()
            reading[GARBAGE_BYTES] = self._live_tensors()
            clear_caches()
            reading[GARBAGE_OBJECTS] = gc.collect() * self._counts_any_garbage
            reading[TENSORS] = self._live_tensors()
            if self.is_on_device:
                # Asking a device's allocator fills Python's free lists, from which the next run would take unseen.
                clear_caches()
                gc.collect()
        except Exception as error:
            raise Unmeasured from error
        reading[GARBAGE_BYTES] -= reading[TENSORS]
        reading[CAUGHT] = self.caught
        self._library.leakloop_read_ledger(reading)
        if self._references is not None and self._readings:
            # Reading all counts costs as much as a small step, so screening does it only once.
            reading[RISES] = self._references.read(self._request["fresh"] or len(self._readings) == 1)
        return reading

    def runs(self, tracer: Tracer | None, survivors: Survivors | None) -> Iterator[None]:
        """Yields once for each call of the step. The first run is traced, if there is a tracer."""
        recorded = range(*self._request.get("recorded", [0]))
        self._references = self.references()
        self._library.leakloop_follow_cuda()
        gc.collect()
        gc.freeze()  # Each collection then looks only at what the step has made.
        self._library.leakloop_begin_request()
        before = self._measure()
        self._readings.append(before)
        if tracer is not None:
            tracer.start()
        for run, calls in enumerate(self._request["calls"]):
            if recorded and run in (recorded.start, recorded.stop):
                self._follow_calls(run in recorded)
            repeated = itertools.repeat(None, calls)
            began = time.monotonic()
            self._library.leakloop_begin_run(run, run in recorded)
            yield from repeated
            self.tag[0] = OUTSIDE_RUNS
            seconds = time.monotonic() - began
            gc.disable()  # Some libraries switch the collector back on.
            if tracer is not None:
                tracer.stop()
            if survivors is not None and run == recorded[-1] and self._request["scan"] == "garbage":
                self._explain(survivors)
            self._readings.append(after := self._measure())
            if run not in recorded:
                self.reply["seconds"] = seconds
            if not self._request["fresh"] and (is_clean(before, after) or after[OVERRUNS]):
                return
            before = after
        if self._references is not None and before[RISES]:
            self.reply["referenced"] = self._references.name_of_rising()
        if self._request["fresh"]:
            yield from self._conclude(survivors)

    def _conclude(self, survivors: Survivors | None) -> Iterator[None]:
        # Another thread may be about to free what the step has handed to it.
        middle = len(self._readings) // 2
        end = time.monotonic() + (MAX_WAIT_FOR_THREADS if self._request["waits"] and has_other_threads() else 0)
        while self._library.leakloop_survivors_of(middle) and time.monotonic() < end:
            time.sleep(0.01)
        self.reply["survivors"] = self._count_survivors()
        if survivors is None:
            return
        if self._request["scan"] == "garbage":
            survivors.mark_collected()
        else:
            self._explain(survivors)
        if survivors.watch_holders(self._request["scan"] == "descriptors"):
            self._follow_calls(True)
            for _ in range(WATCHED_RUNS):
                yield from itertools.repeat(None, self._request["calls"][self._request["recorded"][0]])
                if survivors.has_seen_additions():
                    break
            self._follow_calls(False)
        self.reply["graph"] = survivors.graph()

    def _explain(self, survivors: Survivors) -> None:
        self._follow_calls(False)
        clear_caches()  # Nothing that the scan finds may die before it is named.
        try:
            survivors.scan(self._request["scan"])
        except Exception as error:
            raise Unmeasured from error

    def _count_survivors(self) -> list[int]:
        return [self._library.leakloop_survivors_of(run) for run in range(len(self._readings) - 1)]

    def finish(self) -> dict[str, Any]:
        """Call this once the script has ended, and with it any region around the loop."""
        self.tag[0] = OUTSIDE_RUNS
        has_failed = self._library.leakloop_has_exhausted_device()
        if has_failed and self.has_begun and self._readings[-1][BYTES] > KEPT_TO_EXHAUST:
            self.reply["unmeasured"] = "`cudaMalloc` has used up the device, so a leak could not grow any more"
        self.reply["has_loop"] = self.has_begun
        self.reply["figures"] = [
            [now - before[figure] if figure in CUMULATIVE else now for figure, now in enumerate(after[:])]
            for before, after in zip(self._readings, self._readings[1:])
        ]
        self.reply["is_damaged"] = self.has_begun and self._readings[-1][OVERRUNS] > 0
        if self.has_begun and self._readings[-1][BLOCKS] > 0:
            gc.collect()
            self.reply["left"] = self._count_survivors()
        return self.reply


def is_clean(before: Any, after: Any) -> bool:
    return bool(
        after[BLOCKS] <= before[BLOCKS]
        and after[BYTES] <= before[BYTES]
        and after[TENSORS] <= before[TENSORS]
        and after[DESCRIPTORS] <= before[DESCRIPTORS]
        and not after[GARBAGE_BYTES]
        and not after[GARBAGE_OBJECTS]
        and not after[RISES]
    )
