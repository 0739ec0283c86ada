"""The first stage: it measures loops as they run, and tells an observer."""

from __future__ import annotations

import contextlib
import contextvars
import gc
import os
import sys
import threading
import time
from typing import Any, Protocol

import torch

from leakloop.memory.census import Birth
from leakloop.memory.counters import Phase, counter
from leakloop.memory.site import Site
from leakloop.watch import beats, instrument, roots, source
from leakloop.watch.borrowing import BorrowingCensus
from leakloop.watch.host import HostMeter
from leakloop.watch.loops import Loop, Sample, Work, choose

TORCH = os.path.dirname(torch.__file__) + os.sep
MIN_SAMPLES_TO_THIN = 64
MAX_SAMPLES = 2048
SAMPLING_SHARE = 0.03
"""Of the run's time, for one loop, before it is sampled half as often."""
CHILDREN_PACE = 1.1
"""Finding the children takes a pass over all processes, so each look comes this much later in a loop than the last."""
COLLECTION_SECONDS = 60
NOTHING_COLLECTED = (0, 0, 0, 0)
MAX_TENSORS_TO_FOLLOW = 20_000


class Observer(Protocol):
    def before_sample(self) -> None: ...

    def on_sample(self, loop: Loop) -> None: ...

    def on_leave(self, loop: Loop) -> None: ...

    def before_backward(self) -> None: ...


class Session:
    """While it is open, Python's collector runs only when it is asked to, and sees only new objects unless it is."""

    def __init__(self, observer: Observer, only: Site | None = None, measures_host: bool = True) -> None:
        self.host = HostMeter(measures_host)
        self.loops: dict[Any, Loop] = {}
        self.peak = 0
        self.census = BorrowingCensus()
        self.time = 0
        """Counts the samples of all loops."""
        self.collected_at = 0
        self.only = only
        self._observer = observer
        self._counter = counter()
        # Each thread and each asyncio task has its own.
        self._active: contextvars.ContextVar[tuple[Loop, ...]] = contextvars.ContextVar("loops", default=())
        self._lock = threading.RLock()
        self._library_loops: dict[Any, Loop | None] = {}
        self._most_work = Work.TENSORS
        self._allocations = 0
        self._collected: tuple[int, ...] = NOTHING_COLLECTED
        self._started = self._last_collection = time.perf_counter()
        self._process = os.getpid()
        self._undo = contextlib.ExitStack()

    def __enter__(self) -> Session:
        self._undo.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(0)
        gc.callbacks.append(self._around_collection)
        self._undo.callback(gc.callbacks.remove, self._around_collection)
        self._undo.callback(gc.unfreeze)
        self._counter.start()
        self._counter.set_phase(Phase.OTHER)
        self._undo.callback(self._counter.stop)
        self._undo.enter_context(beats.listening(self._on_beat, self._observer.before_backward))
        self._find_tensors()
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def chosen(self) -> Loop | None:
        if self.only is not None:
            return self.loops.get(self.only)
        return choose(self.loops.values())

    def enter(self, site: Site) -> None:
        if self.only not in (None, site) or os.getpid() != self._process:
            return
        with self._lock:
            self._read()
            active = self._active.get()
            loop = self.loops.get(site)
            if loop is None:
                loop = self.loops[site] = Loop(site, active[-1] if active else None)
            loop.runs += 1
            self._counter.set_phase(Phase.FORWARD)
            self._active.set((*active, loop))

    def tick(self, site: Site) -> None:
        loop = self.loops.get(site)
        if loop is None or loop not in self._active.get():
            self.enter(site)  # it began before PyTorch was imported
        elif (loop.iterations + 1) % loop.stride != 0:
            loop.iterations += 1
        elif os.getpid() == self._process:
            self._tick(loop)

    def leave(self, site: Site) -> None:
        active = self._active.get()
        if not active or active[-1].site != site or os.getpid() != self._process:
            return
        with self._lock:
            self._read()
            loop = active[-1]
            self._active.set(active[:-1])
            loop.unwound_by = id(sys.exc_info()[1]) if sys.exc_info()[1] is not None else None
            self._observer.on_leave(loop)

    def collect(self) -> None:
        """What this frees still counts in the samples, as if it had not run, until the script itself collects."""
        before, earlier = self._figures(), self._collected
        gc.collect()
        after = self._figures()
        self._collected = tuple(a - b + c for a, b, c in zip(before, after, earlier))
        self._last_collection = time.perf_counter()
        if before != after:
            self.collected_at = self.time

    def live_bytes(self) -> int:
        return self._read()[0]

    def _around_collection(self, phase: str, _: object) -> None:
        if phase == "start":
            self.census.find_tensors(Birth(self.time))
            gc.unfreeze()
        else:
            self._collected = NOTHING_COLLECTED
            gc.freeze()

    def _find_tensors(self) -> None:
        self.census.find_tensors(Birth(self.time))
        gc.freeze()

    def _read(self, also: Loop | None = None) -> tuple[int, int]:
        """Gives the live bytes and blocks, and credits the loops that are running with the rest."""
        reading = self._counter.read()
        self.peak = max(self.peak, reading.peak)
        for loop in self._active.get() + ((also,) if also is not None else ()):
            loop.allocations += reading.allocations - self._allocations
            loop.peak = max(loop.peak, reading.peak)
        self._allocations = reading.allocations
        return reading.bytes, reading.blocks

    def _figures(self, also: Loop | None = None) -> tuple[int, int, int, int]:
        live, blocks = self._read(also)
        self._find_tensors()
        nodes = self.census.count_nodes(Birth(self.time))
        self._find_tensors()  # counting gave gradients their Python objects, which must not seem new next time
        return live, nodes, blocks, self.census.borrowed_bytes()

    def _figures_without_census(self, loop: Loop, also: Loop | None) -> tuple[int, int, int, int]:
        """The nodes are taken to go on as they did."""
        live, blocks = self._read(also)
        gc.freeze()
        last = loop.samples[-1]
        nodes = last.nodes + round(loop.trend("nodes").rate * (loop.iterations - last.iteration))
        return live, nodes - self._collected[1], blocks, last.borrowed - self._collected[3]

    def _tick(self, loop: Loop, is_library: bool = False) -> None:
        loop.iterations += 1
        is_idle = max(loop.work, loop.nested_work) == Work.TENSORS and self._most_work > Work.TENSORS
        if loop.iterations % loop.stride == 0 and not is_idle:
            with self._lock:
                self._sample(loop, is_library)
                self._observer.on_sample(loop)
                if time.perf_counter() > self._last_collection + COLLECTION_SECONDS:
                    self.collect()  # or a long run's garbage would fill the memory
                elif self.host.may_be_garbage(loop.samples[-1].heap or loop.samples[-1].host) and not loop.rising():
                    self.host.note_collection(self.collect)

    def _sample(self, loop: Loop, is_library: bool) -> None:
        start = time.perf_counter()
        self._observer.before_sample()
        # Once a leak is known, looking at each of its many tensors would cost more than the script's own work.
        is_known = loop.finding is not None and len(self.census) > MAX_TENSORS_TO_FOLLOW and "blocks" in loop.rising()
        also = loop if is_library else None
        figures = self._figures_without_census(loop, also) if is_known else self._figures(also)
        hooks = loop.samples[-1].hooks if is_known else self.census.count_hooks()
        live, nodes, blocks, borrowed = (a + b for a, b in zip(figures, self._collected))
        run = loop.parent.iterations if is_library and loop.parent is not None else loop.runs
        mark = self._counter.mark()
        tensors = (live, nodes, blocks, borrowed, loop.peak, hooks)
        looks_at_children = loop.iterations >= CHILDREN_PACE * loop.saw_children_at
        loop.saw_children_at = loop.iterations if looks_at_children else loop.saw_children_at
        host = self.host.read(figures[0], looks_at_children)
        loop.samples.append(Sample(loop.iterations, run, self.time, mark, *tensors, *host))
        loop.peak = 0
        self.time += 1
        now = time.perf_counter()
        # The first sample meets all that was imported.
        loop.seconds += now - start if len(loop.samples) > 1 else 0
        is_costly = loop.seconds > SAMPLING_SHARE * (now - self._started) + 0.25
        if len(loop.samples) >= (MIN_SAMPLES_TO_THIN if is_costly else MAX_SAMPLES):
            loop.stride *= 2
            loop.samples = [sample for sample in loop.samples if sample.iteration % loop.stride == 0]

    def _on_beat(self, work: Work) -> None:
        if os.getpid() != self._process or self.only is not None:
            return
        loop = self._library_loop(work)
        active = self._active.get()
        for outer in active:
            outer.nested_work = max(outer.nested_work, work)
        if loop is not None:
            # In a library's loop we cannot see optimizer steps, so a backward pass counts as one.
            work = Work.STEP if work == Work.BACKWARD else work
        if owner := loop or (active[-1] if active else None):
            owner.work = max(owner.work, work)
            self._most_work = max(self._most_work, work if loop is None or loop.iterations > 0 else Work.TENSORS)
        if loop is not None and loop.work >= self._most_work:
            self._tick(loop, is_library=True)

    def _library_loop(self, work: Work) -> Loop | None:
        """A loop that does not tick is measured at each beat that comes from the same stack."""
        frames = [frame for frame in roots.running_frames() if not frame.f_code.co_filename.startswith(TORCH)]
        key = (work, *((frame.f_code, frame.f_lineno) for frame in frames))
        if key not in self._library_loops:
            self._library_loops[key] = None
            sites = [Site.of(frame) for frame in frames]
            around = (Site(site.file, loop.lineno) for site in sites if (loop := source.loop_around(site)))
            site = next(around, sites[0] if sites else None)
            active = self._active.get()
            is_model_code = any(frame.f_code.co_name == "forward" for frame in frames)
            if work != Work.STEP and site is not None and site not in instrument.sites and not is_model_code:
                self._library_loops[key] = self.loops[key] = Loop(site, active[-1] if active else None)
        return self._library_loops[key]
