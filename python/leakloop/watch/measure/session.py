"""The first stage: it measures loops as they run, and tells an observer."""

from __future__ import annotations

import contextlib
import contextvars
import gc
import os
import threading
import time
from typing import Any, Protocol

import torch

from leakloop.memory.census import Birth
from leakloop.memory.counters import Phase, Reading, counter
from leakloop.memory.gauges import Gauge, Resource
from leakloop.memory.resources import resources
from leakloop.memory.site import Site
from leakloop.watch.facts import source
from leakloop.watch.facts.loops import Loop, Sample, Work, choose
from leakloop.watch.facts.peaks import Activity
from leakloop.watch.measure import iterations, roots
from leakloop.watch.measure.beats import TrainingEventHooks, replaced
from leakloop.watch.measure.borrowing import BorrowingCensus
from leakloop.watch.measure.collector import Collector, Figures
from leakloop.watch.measure.host import HostMeter
from leakloop.watch.measure.shield import Shield, delivering_interrupts

TORCH = os.path.dirname(torch.__file__) + os.sep
MIN_SAMPLES_TO_THIN = 64
MAX_SAMPLES = 2048
COUNTED = ("nodes", "borrowed")
QUIET_ITERATIONS = 32
THOROUGH_PACE = 1.1
"""Each thorough reading of host memory comes this much later in a loop than the last."""
MAX_TENSORS_TO_FOLLOW = 20_000
"""Once a leak of tensors is known, new ones are no longer sought beyond this many; or a quarter, if it is confirmed."""
MAX_TENSORS_TO_REVISIT = 1_000
"""And beyond this many, those that it has kept are not looked at again."""


class Observer(Protocol):
    def before_sample(self) -> None: ...

    def on_sample(self, loop: Loop) -> None: ...

    def on_leave(self, loop: Loop) -> None: ...

    def before_backward(self, roots: object) -> None: ...


class Session:
    """Whoever calls `enter`, `tick` and `leave` must do so through the shield."""

    _open = 0
    """How many sessions are open. A job that is watched may call `assert_steady`."""

    def __init__(self, observer: Observer, shield: Shield, only: Site | None = None, measures_host: bool = True):
        self.shield = shield
        self.census = BorrowingCensus()
        self.collector = Collector(self.census, self._find_tensors, self._known_figures, shield)
        self.time = 0
        """Counts the samples of all loops."""
        self.line: tuple[Site, int] | None = None
        """While lines are traced, this is the one that is running, and its number among them."""
        self.only = only
        self._observer = observer
        self._measures_host = measures_host
        self._counter = counter()
        self._resources = resources()
        self._undo = contextlib.ExitStack()
        self.beats = TrainingEventHooks(shield, self._on_beat, self._before_differentiating)
        self.start_over()

    def start_over(self) -> None:
        """A forked process has loops and memory of its own."""
        self.host = HostMeter(self._measures_host)
        self.loops: dict[Any, Loop] = {}
        self.peak = 0
        self.has_differentiated = False
        self.retains_graphs = False
        """Whether any backward pass has kept its saved tensors."""
        # Each thread and each asyncio task has its own.
        self._active: contextvars.ContextVar[tuple[Loop, ...]] = contextvars.ContextVar("loops", default=())
        self._lock = threading.RLock()
        self._library_loops: dict[Any, Loop | None] = {}
        self._most_work = Work.TENSORS
        self._follows_tensors = True
        self._reading = Reading()
        self._started = time.perf_counter()

    def __enter__(self) -> Session:
        with contextlib.ExitStack() as undo:
            if Session._open == 0:
                self._counter.start()
                undo.callback(self._counter.stop)
            Session._open += 1
            undo.callback(lambda: setattr(Session, "_open", Session._open - 1))
            self._counter.set_phase(Phase.OTHER)
            self.census.find_tensors(Birth(self.time))
            self._reading = self._counter.read()
            undo.enter_context(delivering_interrupts())
            gc.callbacks.append(callback := self.shield(self.collector.around_collection))
            undo.callback(gc.callbacks.remove, callback)
            undo.enter_context(self.beats.listening())
            undo.enter_context(replaced(torch.utils, "swap_tensors", self.census.releasing))
            self._undo = undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._undo.close()

    def chosen(self) -> Loop | None:
        if self.only is not None:
            return self.loops.get(self.only)
        return choose(self.loops.values())

    def live_bytes(self) -> int:
        return self._read().bytes

    def gauges(self) -> dict[Gauge, int]:
        """As of the last reading."""
        devices = self._counter.devices
        gauges = self._resources.read(devices) | self.host.handles()
        for name, device in devices.in_use.items():
            gauges[Gauge(Resource.TENSORS, name)] = device.figures.live
            gauges[Gauge(Resource.BLOCKS, name)] = device.figures.allocated
        if devices.in_use:
            gauges[Gauge(Resource.TENSORS, "cpu")] = self._reading.bytes - self._reading.on_devices
        return gauges

    def read_gauge(self, gauge: Gauge) -> int:
        self._read()
        return self.gauges().get(gauge, 0)

    def enter(self, site: Site) -> None:
        if self.only not in (None, site) or self.is_a_loaders_worker():
            return
        with self._lock:
            self._read()
            active = self._active.get()
            loop = self.loops.get(site)
            if loop is None:
                loop = self.loops[site] = Loop(site, active[-1] if active else None)
            loop.runs += 1
            self.beats.wake()
            if self.beats.activity is Activity.SETUP:
                self.beats.activity = Activity.BETWEEN
            self._counter.set_phase(Phase.FORWARD)
            self._active.set((*active, loop))

    def tick(self, site: Site) -> None:
        loop = self.loops.get(site)
        if loop is None or loop not in self._active.get():
            self.enter(site)  # it began before PyTorch was imported
        else:
            self._tick(loop)

    def leave(self, site: Site) -> None:
        active = self._active.get()
        loop = next((each for each in reversed(active) if each.site == site), None)
        if loop is None:
            return
        with self._lock:
            self._read()
            self._active.set(active[: len(active) - 1 - active[::-1].index(loop)])
            self.beats.wake()
            self._observer.on_leave(loop)

    def leave_all(self) -> None:
        for loop in reversed(self._active.get()):
            self.leave(loop.site)

    def is_a_loaders_worker(self) -> bool:
        """Such a process is not watched, because its parent measures it."""
        is_worker = torch.utils.data.get_worker_info() is not None
        self.shield.is_off |= is_worker
        return is_worker

    def _find_tensors(self) -> None:
        if self._follows_tensors:
            self.census.find_tensors(Birth(self.time, *(self.line or ())), generation=0)

    def _read(self, also: Loop | None = None) -> Reading:
        """Credits the loops that are running with the allocations and the peak since the last reading."""
        reading = self._counter.read()
        self.peak = max(self.peak, reading.peak + self.collector.spared)
        for loop in self._active.get() + ((also,) if also is not None else ()):
            # Not every device counts its allocations, but a change shows that there was one.
            loop.allocations += reading.allocations - self._reading.allocations or reading.bytes > self._reading.bytes
            loop.peak = max(loop.peak, reading.peak)
        self._reading = reading
        return reading

    def _known_figures(self) -> Figures:
        """These need no search. The collector may run within any op, where the profiler cannot be read."""
        reading = self._read() if self._counter.knows_addresses else self._reading
        borrowed = self.census.borrowed_bytes(reading.bytes - reading.on_devices)
        return Figures(reading.bytes, self.census.known_nodes(), reading.blocks, borrowed, self.census.known_hooks())

    def _figures(self, also: Loop | None, is_known: bool) -> Figures:
        self._find_tensors()
        self._read(also)
        tensors = self.census.ends(MAX_TENSORS_TO_REVISIT, self.time - 1) if is_known else self.census.tensors()
        self.census.count_nodes(Birth(self.time), tensors)
        self.census.count_hooks(tensors)
        del tensors
        self._find_tensors()  # counting gave gradients their Python objects, which must not seem new next time
        return self._known_figures()

    def _figures_without_census(self, loop: Loop, also: Loop | None) -> Figures:
        """What only the census can count is taken to go on as it did."""
        self._read(also)
        last, trends = loop.last_counted = loop.last_counted or (
            loop.samples[-1],
            {each: loop.trend(each) for each in COUNTED},
        )
        since, freed = loop.iterations - last.iteration, self.collector.freed._asdict()
        guessed = {each: last.value(each) + round(trend.rate * since) - freed[each] for each, trend in trends.items()}
        return self._known_figures()._replace(**guessed)

    def _tick(self, loop: Loop, is_library: bool = False) -> None:
        with self._lock:
            loop.iterations += 1
            if loop.iterations % loop.stride != 0 or self._is_idle(loop):
                return
            if not loop.is_concurrent:
                loop.threads.add(threading.get_ident())
            self._sample(loop, is_library)
            self._observer.on_sample(loop)
            if self.host.may_be_garbage(loop.samples[-1].heap or loop.samples[-1].host) and not loop.rising():
                self.host.note_collection(self.collector.collect)

    def _is_idle(self, loop: Loop) -> bool:
        """Whether it runs no model, and only serves a loop that does."""
        is_inner = loop.parent is not None or loop.runs != 1
        return is_inner and max(loop.work, loop.nested_work) == Work.TENSORS and self._most_work > Work.TENSORS

    def _sample(self, loop: Loop, is_library: bool) -> None:
        start = time.perf_counter()
        self._observer.before_sample()
        is_known = loop.finding is not None and len(self.census) > MAX_TENSORS_TO_REVISIT and "blocks" in loop.rising()
        self._follows_tensors = not is_known or len(self.census) <= MAX_TENSORS_TO_FOLLOW // (
            4 if loop.is_settled else 1
        )
        also = loop if is_library else None
        loop.last_counted = None if self._follows_tensors else loop.last_counted
        figures = self._figures(also, is_known) if self._follows_tensors else self._figures_without_census(loop, also)
        live, nodes, blocks, borrowed, hooks = (a + b for a, b in zip(figures, self.collector.freed))
        run = loop.parent.iterations if is_library and loop.parent is not None else loop.runs
        mark = self._counter.mark()
        tensors = (live, nodes, blocks, borrowed, loop.peak, hooks)
        is_thorough = loop.iterations >= (2 if loop.is_settled else THOROUGH_PACE) * loop.thorough_at
        loop.thorough_at = loop.iterations if is_thorough else loop.thorough_at
        host = self.host.read(figures.bytes - self._reading.on_devices, self.peak, is_thorough)
        devices = (self._reading.on_devices, self._reading.reserved)
        gauges = self.gauges()
        loop.samples.append(
            Sample(
                loop.iterations,
                run,
                self.time,
                mark,
                *tensors,
                *host,
                *devices,
                start - self._started,
                gauges,
                self.shield.seconds,
            )
        )
        loop.peak = 0
        self.time += 1
        # The first sample meets all that was imported.
        loop.sampling.spent += time.perf_counter() - start if len(loop.samples) > 1 else 0
        if len(loop.samples) >= (MAX_SAMPLES if loop.sampling.affords() else MIN_SAMPLES_TO_THIN):
            loop.stride *= 2
            loop.samples = [sample for sample in loop.samples if sample.iteration % loop.stride == 0]

    def _before_differentiating(self, roots: object, retains: bool, is_backward: bool) -> None:
        self.has_differentiated = True
        self.retains_graphs |= retains
        if not is_backward:
            for loop in self._active.get() or list(self.loops.values()):
                loop.calls_grad = True
        self._observer.before_backward(roots)

    def note_peak(self) -> None:
        for loop in self._active.get():
            loop.peak_at = loop.iterations

    def _is_routine(self, work: Work) -> bool:
        """Whether a beat would tell nothing new, wherever it comes from."""
        active = self._active.get()
        if work is not Work.FORWARD or any(each.nested_work < work for each in active):
            return False
        # While the peak stands still, a loop of the user's speaks for a library's loop within it.
        if active and self._counter.has_blocks() and active[-1].iterations > 2 * active[-1].peak_at + QUIET_ITERATIONS:
            active[-1].work = max(active[-1].work, work)
            return True
        return work < self._most_work and all(each.work >= work for each in active[-1:])

    def _on_beat(self, work: Work) -> bool:
        if self.only is not None or self._is_routine(work):
            iterations.catch_up()
            if self.only is not None or self._is_routine(work):
                return False
        if self.is_a_loaders_worker():
            return False
        with self._lock:
            loop = self._library_loop(work)
        active = self._active.get()
        for outer in active:
            outer.nested_work = max(outer.nested_work, work)
        if loop is not None and work == Work.BACKWARD:
            work = Work.STEP  # In a library's loop we cannot see optimizer steps, so a backward pass counts as one.
        if owner := loop or (active[-1] if active else None):
            owner.work = max(owner.work, work)
            self._most_work = max(self._most_work, work if loop is None or loop.iterations > 0 else Work.TENSORS)
        if loop is not None and loop.work >= self._most_work:
            self._tick(loop, is_library=True)
        return True

    def _library_loop(self, work: Work) -> Loop | None:
        """A loop that does not tick is measured at each beat that comes from the same stack."""
        key = (work, *roots.stack_key())
        if key not in self._library_loops:
            iterations.catch_up()
            self._library_loops[key] = None
            frames = [frame for frame in roots.running_frames() if not frame.f_code.co_filename.startswith(TORCH)]
            sites = [Site.of(frame) for frame in frames]
            around = (Site(site.file, loop.lineno) for site in sites if (loop := source.loop_around(site)))
            site = next(around, sites[0] if sites else None)
            active = self._active.get()
            is_model_code = any(frame.f_code.co_name == "forward" for frame in frames)
            if work != Work.STEP and site is not None and site not in self.loops and not is_model_code:
                new = Loop(site, active[-1] if active else None)
                self._library_loops[key] = self.loops.setdefault((work, *sites), new)
        return self._library_loops[key]
