"""When to examine the heap and to trace lines. It must be done while the loop's variables still exist."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch

from leakloop.memory.counters import counter
from leakloop.memory.links import Link
from leakloop.memory.site import Site
from leakloop.watch import roots, source
from leakloop.watch.diagnosis import Examination
from leakloop.watch.finding import Finding
from leakloop.watch.loops import Loop
from leakloop.watch.series import MIN_SAMPLES
from leakloop.watch.tracing import Tracer, can_trace, line_of_survivors

if TYPE_CHECKING:
    from leakloop.watch.session import Session

MAX_TRACED_ITERATIONS = 32
UNSEEN = "memory that no Python tensor leads to"


def _hides_growth(loop: Loop, heap: Examination, surviving: int | None, length: int) -> bool:
    """Whether enough lives out of the variables' sight to be the growth of `length` iterations."""
    if surviving is not None and 2 * surviving > loop.size_trend().rate * length:
        return True
    hidden = {"nodes": loop.samples[-1].nodes - heap.count_held_nodes()}
    if surviving is None:
        hidden["blocks"] = loop.samples[-1].blocks - heap.count_held_blocks()
    return any(2 * count > loop.trend(figure).rate * length > 0 for figure, count in hidden.items())


class Examiner:
    def __init__(self, session: Session, allowed: set[str], extra: dict[str, object]) -> None:
        self._session = session
        self._allowed = allowed
        self._extra = extra
        self._tracing: tuple[Loop, Tracer] | None = None
        self._order: dict[Site, int] = {}
        self._marks: list[tuple[int, Site]] = []
        self._next_look: dict[Loop, int] = {}

    def before_sample(self) -> None:
        if self._tracing is not None:
            self._tracing[1].settle()

    def on_sample(self, loop: Loop) -> None:
        if self._tracing is not None:
            traced, tracer = self._tracing
            tracer.time = self._session.time
            tracer.ticks_left -= traced is loop
            if traced is loop and tracer.is_done():
                self.stop_tracing()
        elif loop.iterations >= self._next_look.get(loop, MIN_SAMPLES):
            is_suspect = self._is_suspect(loop)
            # Judging is cheap and examining is not, so looks become rarer, and faster so after an examination.
            pace = 1.1 if not is_suspect else 1.7 if loop.iterations < 64 else 4
            self._next_look[loop] = int(loop.iterations * pace) + 1
            if is_suspect:
                self._trace(loop, self.examine(loop))

    def on_leave(self, loop: Loop) -> None:
        if loop.parent is None:
            self.stop_tracing()
        is_due = loop.iterations > loop.examined_at * (1 if loop.parent is None else 1.5)
        if is_due and self._tracing is None and self._is_suspect(loop):
            self.examine(loop)

    def stop_tracing(self) -> None:
        if self._tracing is None:
            return
        (loop, tracer), self._tracing = self._tracing, None
        tracer.stop()
        self._order.update(tracer.order)
        self._marks = tracer.marks
        if loop.finding is not None:
            loop.finding.keeper = tracer.keeper or loop.finding.keeper

    def examine(self, loop: Loop) -> Finding:
        earlier = loop.finding
        try:
            with torch._C.DisableTorchFunction():
                finding, collects = self._diagnose(loop)
        except Exception as error:  # the heap holds anything, and the script must go on whatever it is
            finding, collects = (
                Finding(cause=f"unknown, because the heap could not be read ({error!r})"),
                True,
            )
        roots.drop_snapshots()
        if collects:
            self._session.collect()
        if finding is None:
            finding = earlier or Finding(cause=UNSEEN)
        elif earlier is not None and (earlier.holder, earlier.cause) == (finding.holder, finding.cause):
            finding.keeper = finding.keeper or earlier.keeper
            if earlier.had_room and finding.kind == "unbounded" and not finding.is_chained:
                finding.kind = "filling"  # it has only just become full
            if finding.made is None:
                finding.made, finding.kept = earlier.made, earlier.kept or finding.kept
        loop.finding = finding
        loop.examined_at = finding.iteration = loop.iterations
        return finding

    def _is_suspect(self, loop: Loop) -> bool:
        return bool(loop.rising()) and self._session.chosen() is loop

    def _trace(self, loop: Loop, finding: Finding) -> None:
        if (finding.made and finding.keeper) or finding.kind in ("allowed", "temporaries") or not can_trace():
            return
        period = max(loop.trend(figure).period for figure in loop.rising())
        ticks = min(2 * period if finding.holder else period, MAX_TRACED_ITERATIONS)
        self._tracing = loop, Tracer(self._session.census, self._session.time, finding, self._extra, ticks)
        self._tracing[1].start()

    def _diagnose(self, loop: Loop) -> tuple[Finding | None, bool]:
        """Also says whether garbage was looked at, which a collection must then free."""
        session = self._session
        samples = loop.samples[min((loop.trend(figure).start for figure in loop.rising()), default=0) :]
        samples = samples[len(samples) // 8 :]
        if loop.finding is not None and loop.finding.kind == "collectable":
            samples = [sample for sample in samples if sample.time >= session.collected_at - 1]
        # The newest may just not have been replaced yet.
        samples = samples[: -max(len(samples) // 4, 2)]
        if len(samples) < 2:
            return None, False
        window = range(samples[0].time + 1, samples[-1].time + 1)
        length = samples[-1].iteration - samples[0].iteration
        surviving = counter().surviving(samples[0].mark, samples[-1].mark)
        period = max((loop.trend(figure).period for figure in loop.rising()), default=1)
        heap = Examination(session.census, window, self._order, needed=2 if len(samples) > 3 * period else 1)

        extra = [Link("variable", name, value) for name, value in self._extra.items()]
        finding = heap.find_holder(roots.user_variables() + extra, source.temporaries_of(loop.site), self._allowed)
        loose = heap.loose_survivors() if finding is None else []
        if loose:
            finding = heap.find_garbage(loose, session.collect) or heap.find_elsewhere(loose)
        finding = finding or heap.find_allowed()
        if finding is not None:
            finding.rate = (surviving or finding.kept_bytes) / length
            return finding, bool(loose)

        # The growth may have been collected; or the loop has ended, and its holder with it.
        is_gone = 2 * (loop.samples[-1].bytes - session.live_bytes()) > loop.size_trend().rate * length
        if not is_gone and not _hides_growth(loop, heap, surviving, length):
            finding = heap.find_enlarged(loop)
        elif surviving:
            # The temporaries of a later trace may still be alive.
            marks = [each for each in self._marks if each[0] <= samples[-1].mark]
            finding = Finding(cause=UNSEEN, made=line_of_survivors(marks), rate=surviving / length)
        return finding, bool(loose)
