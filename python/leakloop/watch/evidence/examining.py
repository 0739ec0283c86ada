"""The second stage: it decides when to examine the heap and to trace lines, and keeps what that finds with the loop.

Both must be done while the loop's variables still exist."""

from __future__ import annotations

import collections
import sys
import time
from collections.abc import Callable

import torch

from leakloop.memory.census import history_of
from leakloop.memory.counters import counter
from leakloop.memory.gauges import HANDLES
from leakloop.memory.links import Link
from leakloop.memory.site import Site
from leakloop.watch.evidence import fate, host_holders, reading, resource_holders
from leakloop.watch.evidence.diagnosis import Examination
from leakloop.watch.evidence.tracing import Tracer, can_trace, line_of_survivors
from leakloop.watch.facts import source
from leakloop.watch.facts.allowance import Allowance
from leakloop.watch.facts.finding import Cause, Finding, Found, GrowthWithinRun
from leakloop.watch.facts.loops import Loop, Sample
from leakloop.watch.facts.series import MIN_RESIDENT_RISE, MIN_SAMPLES, judge
from leakloop.watch.measure import roots
from leakloop.watch.measure.session import Session
from leakloop.watch.measure.shield import tolerating

# Releases have had this function here.
from leakloop.watch.evidence.reading import read_source  # noqa: F401  # isort: skip

MAX_TRACED_ITERATIONS = 32
MAX_PILES = 4
"""For each loop and each line that calls its function. Some runs may train and others validate."""
MAX_CALLERS = 8
PILE_SAMPLES = 6
LARGE_HEAP = 1_500_000
"""With this many objects, a pass over all waits until the rise of host memory is more than a warm-up."""
MAX_FILLING_ITERATIONS = 256
"""A container that has room is examined for this long, in case it becomes full."""
MAX_GARBAGE_BYTES = 32 * 2**20
"""While garbage is traced, the collector is held back until live bytes have risen by this much."""


def _hides_growth(loop: Loop, heap: Examination, surviving: int | None, length: int) -> bool:
    """Whether enough lives out of the variables' sight to be the growth of `length` iterations."""
    if surviving is not None and 2 * surviving > loop.size_trend().rate * length:
        return True
    hidden = {"nodes": loop.samples[-1].nodes - heap.count_held_nodes()}
    if surviving is None:
        hidden["blocks"] = loop.samples[-1].blocks - heap.count_held_blocks()
    return any(2 * count > loop.trend(figure).rate * length > 0 for figure, count in hidden.items())


def _rises_at_each(samples: list[Sample]) -> bool:
    pairs = list(zip(samples, samples[1:]))
    return all(a.nodes < b.nodes for a, b in pairs) or all(a.bytes < b.bytes for a, b in pairs)


def _caller_of(loop: Loop) -> Site | None:
    sites = list(map(Site.of, roots.user_frames()))
    return next((outer for outer, site in zip(sites, sites[1:]) if source.is_in_loop(site, loop.site)), None)


class Examiner:
    def __init__(self, session: Session, allowed: set[str], extra: dict[str, object]) -> None:
        self._session = session
        self._allowed = allowed
        self._extra = extra
        self._tracing: tuple[Loop, Tracer] | None = None
        self._bytes_when_traced = 0
        self._order: dict[Site, int] = {}
        self._marks: list[tuple[int, Site]] = []
        self._next_look: dict[Loop, int] = {}
        self._piles: collections.Counter[tuple[Loop, Site | None]] = collections.Counter()
        self._looked_in_run: dict[Loop, int] = {}
        self._allowance = Allowance(seconds=0.4, share=0.02)
        self._findings: collections.deque[Finding] = collections.deque(maxlen=3)
        self._lengths: dict[Loop, tuple[Sample, dict[int, int]]] = {}
        self._next_host_look: dict[Loop, int] = {}

    @property
    def is_tracing(self) -> bool:
        return self._tracing is not None

    def before_sample(self) -> None:
        if self._tracing is not None:
            self._tracing[1].settle()

    def before_backward(self) -> None:
        for route in self._tracing[1].routes if self._tracing is not None else ():
            route.follow_new_entries()

    def on_sample(self, loop: Loop) -> None:
        if self._tracing is not None:
            traced, tracer = self._tracing
            if loop.samples[-1].bytes > self._bytes_when_traced + MAX_GARBAGE_BYTES:
                self._session.collector.resume()
            tracer.ticks_left -= traced is loop
            if traced is loop and tracer.is_done():
                self.stop_tracing()
                if tracer.finding.found is Found.GARBAGE:  # The collector will soon free what was traced.
                    self.examine(loop)
            return
        if loop.iterations >= self._next_look.get(loop, MIN_SAMPLES):
            is_suspect = self._is_suspect(loop)
            # Judging is cheap and examining is not, so looks become rarer, and faster so after an examination.
            pace = 1.1 if not is_suspect else 1.7 if loop.iterations < 64 else 4
            self._next_look[loop] = int(loop.iterations * pace) + 1
            if is_suspect and not loop.is_settled:
                finding = self.examine(loop)
                if not loop.is_settled and (finding.is_shared or not loop.rising_gauges(*HANDLES)):
                    self._trace(loop, finding)
            if self._tracing is None and (loop.rising_gauges(*HANDLES) if is_suspect else loop.rising_resources()):
                self._look_at_resources(loop)
            if self._tracing is None and not is_suspect:
                self._look_at_host(loop)
        if self._tracing is None:
            self._look_for_pile(loop)

    def on_leave(self, loop: Loop) -> None:
        # The trace of a loop around this one goes on; and so does one that seeks growth between this one's runs.
        if self._tracing is not None and (
            loop.parent is None or (loop.pile and self._tracing[1].finding is loop.pile.finding)
        ):
            self.stop_tracing()
        if loop.pile is not None and loop.pile.run == loop.runs:
            self._measure_pile(loop, loop.pile)
        if len(loop.fates) < MAX_PILES and loop.samples and not loop.feeds_backward:
            self._follow_leftovers(loop)
        is_due = loop.iterations > loop.examined_at * (1 if loop.parent is None else 1.5)
        if is_due and self._tracing is None and not loop.is_settled and self._is_suspect(loop):
            self.examine(loop)

    def stop_tracing(self) -> None:
        if self._tracing is None:
            return
        (_, tracer), self._tracing = self._tracing, None
        tracer.stop()
        self._session.collector.resume()
        self._order.update(tracer.order)
        self._marks = tracer.marks
        steepest = [site for site, rise in tracer.rises.most_common(1) if rise > 0]
        tracer.finding.keeper = next(iter(steepest), tracer.finding.keeper)
        for route in tracer.routes:
            route.finding.keeper = route.keeper or route.finding.keeper

    def examine(self, loop: Loop, has_ended: bool = False) -> Finding:
        start = time.perf_counter()
        earlier = loop.finding
        with self._allowance.spending():
            finding = self._guarded(lambda: self._diagnose(loop))
        if finding is not None and earlier is not None:
            # Which holder weighs most may change, and each keeps the line that was traced for it.
            keepers = {each.route: each.keeper for each in [earlier, *earlier.others] if each.route}
            for each in [finding, *finding.others]:
                each.keeper = each.keeper or keepers.get(each.route)
        # Once the script has ended, its objects are garbage, whoever held them while it ran.
        if finding is None or (earlier and earlier.holder and not finding.holder and has_ended):
            finding = earlier or Finding()
        elif earlier is not None and (earlier.holder, earlier.cause) == (finding.holder, finding.cause):
            finding.keeper = finding.keeper or earlier.keeper
            # It may only just have become full.
            finding.has_room |= earlier.has_room and not finding.is_chained
            finding.entry_fate = earlier.entry_fate
            finding.fate.is_differentiated |= earlier.fate.is_differentiated
            if finding.made is None:
                finding.made, finding.kept = earlier.made, earlier.kept or finding.kept
        self._settle(loop, finding, time.perf_counter() - start)
        loop.finding = finding
        loop.examined_at = finding.iteration = loop.iterations
        return finding

    def _settle(self, loop: Loop, finding: Finding, seconds: float) -> None:
        """Each examination meets about twice as much as the last, so they end once they agree and cost too much."""
        key = (finding.holder, finding.cause)
        same = [each for each in self._findings if finding.holder and (each.holder, each.cause) == key]
        self._findings.append(finding)
        # A library's loop of training may hold what was traced in its loop of inference.
        if finding.made is None and (traced := next((each for each in same if each.made), None)):
            finding.made, finding.kept = traced.made, traced.kept
        is_confirmed = len(same) >= (1 if finding.keeper or finding.made else 2)
        may_fill = loop.iterations <= (MAX_FILLING_ITERATIONS if reading.may_become_full(finding) else 12)
        loop.is_settled = is_confirmed and not may_fill and not self._allowance.affords(2 * seconds)

    @staticmethod
    def _guarded(search: Callable[[], Finding | None]) -> Finding | None:
        try:
            # The heap holds anything, and the script must go on whatever it is.
            with tolerating(), torch._C.DisableTorchFunction():
                return search()
            return Finding(Cause.UNREADABLE)
        finally:
            roots.drop_snapshots()

    def _is_suspect(self, loop: Loop) -> bool:
        return bool(loop.rising()) and self._session.chosen() is loop

    def _trace(self, loop: Loop, finding: Finding) -> None:
        has_lines = finding.made and all(each.keeper for each in [finding, *finding.others])
        if has_lines or finding.found in (Found.ALLOWED, Found.TEMPORARIES):
            return
        period = max(loop.trend(figure).period for figure in loop.rising())
        # The last iteration's garbage is still in its variables, so that takes one more.
        is_garbage = finding.found is Found.GARBAGE
        self._start_tracing(loop, finding, 2 * period if finding.holder else period + is_garbage)
        if is_garbage and self._tracing is not None:
            self._bytes_when_traced = loop.samples[-1].bytes
            self._session.collector.pause()

    def _start_tracing(self, loop: Loop, finding: Finding, ticks: int, gauge: Callable[[], int] | None = None) -> None:
        if can_trace() and not loop.is_concurrent:
            ticks = min(ticks, MAX_TRACED_ITERATIONS)
            self._tracing = loop, Tracer(self._session, finding, self._extra, ticks, gauge)
            self._tracing[1].start()

    def _variables(self) -> list[Link]:
        return roots.user_variables() + [Link("variable", name, value) for name, value in self._extra.items()]

    def _look_for_pile(self, loop: Loop) -> None:
        """Examines what has risen for the last few iterations of this run, or up to the top of a short tooth."""
        if self._looked_in_run.get(loop) == loop.runs:
            return
        period = max(loop.trend("bytes").period, loop.trend("nodes").period) if 12 <= len(loop.samples) <= 32 else 1
        count = period if 2 < period < PILE_SAMPLES else PILE_SAMPLES
        samples = loop.samples[-count:]
        if len(samples) < count or samples[0].run != samples[-1].run or not _rises_at_each(samples):
            return
        self._looked_in_run[loop], caller = loop.runs, _caller_of(loop)
        if self._piles[loop, caller] >= MAX_PILES or len(loop.piles) >= MAX_PILES * MAX_CALLERS:
            return
        self._piles[loop, caller] += 1
        window = range(samples[0].time + 1, samples[-2].time + 1)

        def search() -> Finding | None:
            heap = Examination(self._session.census, window, self._order, needed=2 if count > 3 else 1)
            return heap.find_holder(self._variables(), source.temporaries_of(loop.site), self._allowed)

        with self._allowance.spending():
            finding = self._guarded(search)
        if finding is not None and finding.holder:
            traced = [each.finding for each in loop.piles if each.finding.keeper]
            loop.piles.append(GrowthWithinRun(finding, loop.runs, caller))
            if same := next((each for each in traced if each.place == finding.place), None):
                finding.keeper, finding.made, finding.kept = same.keeper, finding.made or same.made, same.kept
            else:
                self._start_tracing(loop, finding, 1)
        elif self._piles[loop, caller] < MAX_PILES and self._allowance.affords():
            del self._looked_in_run[loop]

    def _follow_leftovers(self, loop: Loop) -> None:
        """Learns whether the graphs that a run has left behind are differentiated after it."""
        census, start = self._session.census, loop.last_run()[0].time
        with torch._C.DisableTorchFunction():
            tensors = (each for each in census.tensors() if (birth := census.birth_of(each)) and birth.time >= start)
            loop.fates.append(fate.follow(filter(None, map(history_of, tensors))))

    @staticmethod
    def _measure_pile(loop: Loop, pile: GrowthWithinRun) -> None:
        run = loop.last_run()
        nodes = judge([each.nodes for each in run]) if len(run) >= MIN_SAMPLES else None
        if nodes is not None and nodes.rate > 0 and not pile.finding.fate.dropped:
            pile.iterations = run[-1].iteration - run[0].iteration + loop.stride
            pile.nodes_per_iteration = nodes.rate / loop.stride
            pile.bytes_per_iteration = judge([each.bytes for each in run]).rate / loop.stride
            pile.bytes = round(pile.bytes_per_iteration * pile.iterations)

    def examine_resources(self, loop: Loop) -> Finding:
        gauge, earlier = loop.rising_resources()[0], loop.resource_finding
        finding = self._guarded(lambda: resource_holders.find(gauge, self._variables())) or Finding()
        if self._allowed & set(finding.names()):
            finding.found = Found.ALLOWED
        if earlier is not None and earlier.gauge == gauge:
            finding.keeper, finding.made = earlier.keeper, earlier.made
        loop.resource_finding = finding
        return finding

    def _look_at_resources(self, loop: Loop) -> None:
        gauge, earlier = loop.rising_resources()[0], loop.resource_finding
        if self._session.chosen() is loop and not (earlier and earlier.gauge == gauge and earlier.keeper):
            ticks = loop.trend(gauge).period + 1
            self._start_tracing(loop, self.examine_resources(loop), ticks, lambda: self._session.read_gauge(gauge))

    def _look_at_host(self, loop: Loop) -> None:
        """Notes every container's length once host memory has begun to rise, and compares them a little later."""
        if not self._session.host.is_on or loop.iterations < self._next_host_look.get(loop, 0):
            return
        now = loop.samples[-1]
        then, lengths = self._lengths.get(loop, (loop.samples[len(loop.samples) // 4], None))
        own_rise = max(now.host - then.host, now.heap - then.heap)
        of_children = now.children - then.children > own_rise
        rise = max(now.children - then.children, own_rise)
        if rise < MIN_RESIDENT_RISE or self._session.chosen() is not loop:
            return
        if lengths is None:
            is_cheap = sys.getallocatedblocks() < LARGE_HEAP and self._allowance.affords()
            if is_cheap or max(map(loop.host_rate, ("host", "children"))):
                with self._allowance.spending():
                    self._lengths[loop] = now, host_holders.container_lengths()
            return
        del self._lengths[loop]
        self._next_host_look[loop] = 4 * loop.iterations
        with self._allowance.spending():
            finding = self._guarded(lambda: host_holders.find_container(lengths, rise, of_children))
        if finding is None and loop.host_finding is not None and loop.host_finding.holder:
            return
        if finding is not None and self._allowed & set(finding.names()):
            finding.found = Found.ALLOWED
        loop.host_finding = finding or Finding(Cause.IN_CHILDREN if of_children else Cause.NATIVE)
        if finding is not None or not of_children:
            gauge = None if finding else self._session.host.resident
            self._start_tracing(loop, loop.host_finding, 2 if finding else MAX_TRACED_ITERATIONS, gauge)

    def _is_collected(self, loop: Loop) -> bool:
        """Whether the collector has already freed much of what the samples count as growth."""
        freed, first, last = self._session.collector.freed._asdict(), loop.samples[1], loop.samples[-1]
        return any(4 * freed.get(str(each), 0) > last.value(each) - first.value(each) > 0 for each in loop.rising())

    def _examine_garbage(self, loop: Loop, since: int) -> Finding:
        """The old garbage is gone, so the newest must do, if there is any."""
        session = self._session
        heap = Examination(session.census, range(since, session.time + 1), self._order, needed=1)
        heap.find_holder(self._variables(), set(), self._allowed)
        loose = heap.loose_survivors()
        finding = heap.find_garbage(loose, session.collector.collect) if loose else None
        earlier = loop.finding if loop.finding is not None and loop.finding.found is Found.GARBAGE else None
        return finding if finding and finding.chain else earlier or Finding(Cause.GARBAGE, Found.GARBAGE)

    def _diagnose(self, loop: Loop) -> Finding | None:
        session = self._session
        samples = loop.samples[min((loop.trend(figure).start for figure in loop.rising()), default=0) :]
        samples = samples[len(samples) // 8 :]
        # The newest may just not have been replaced yet.
        samples = samples[: -max(len(samples) // 4, 2)]
        if len(samples) < 2:
            return None
        window = range(samples[0].time + 1, samples[-1].time + 1)
        length = samples[-1].iteration - samples[0].iteration
        surviving = counter().surviving(samples[0].mark, samples[-1].mark)
        period = max((loop.trend(figure).period for figure in loop.rising()), default=1)
        heap = Examination(session.census, window, self._order, needed=2 if len(samples) > 3 * period else 1)

        finding = heap.find_holder(self._variables(), source.temporaries_of(loop.site), self._allowed)
        loose = heap.loose_survivors()
        if loose and finding is None:
            finding = heap.find_in_running_libraries() or heap.find_garbage(loose, session.collector.collect)
            finding = finding or heap.find_elsewhere(loose)
        elif loose and finding is not None and (cycle := heap.find_cycle(loose)):
            finding.others += [cycle, *cycle.others]
        if finding is None and self._is_collected(loop):
            return self._examine_garbage(loop, window.start)
        finding = finding or heap.find_allowed() or (heap.find_hooks() if "hooks" in loop.rising() else None)
        if finding is not None:
            is_partly_freed = finding.found is Found.GARBAGE and self._is_collected(loop)
            finding.rate = None if is_partly_freed else (surviving or finding.kept_bytes) / length
            return finding

        # The loop may have ended, and its holder with it.
        is_gone = 2 * (loop.samples[-1].bytes - session.live_bytes()) > loop.size_trend().rate * length
        if not is_gone and not _hides_growth(loop, heap, surviving, length):
            finding = heap.find_enlarged(loop)
            # Some devices tell only their total. The temporaries are then to blame only if they are large enough.
            is_unexplained = surviving is None and 2 * heap.count_new_bytes() < loop.size_trend().rate * length
            finding = Finding() if finding.found is Found.TEMPORARIES and is_unexplained else finding
        elif surviving:
            # The temporaries of a later trace may still be alive.
            marks = [each for each in self._marks if each[0] <= samples[-1].mark]
            finding = Finding(made=line_of_survivors(marks), rate=surviving / length)
        return finding
