"""Follows the user's code line by line for an iteration or a few, to learn which line makes and which keeps."""

from __future__ import annotations

import collections
import threading
import types
from typing import Callable

from leakloop.memory.census import Birth
from leakloop.memory.counters import counter
from leakloop.memory.site import Site
from leakloop.watch.evidence.routes import Route
from leakloop.watch.facts.finding import Finding
from leakloop.watch.facts.source import is_user_file
from leakloop.watch.measure import lines, roots
from leakloop.watch.measure.session import Session
from leakloop.watch.measure.shield import has_compiled

MAX_LINES = 20_000
MAX_TENSORS_FOR_EACH_LINE = 2000


def can_trace() -> bool:
    """Not under a debugger or a coverage tool; and not with `torch.compile`, which would compile the tracer."""
    return lines.is_available() and not has_compiled()


def line_of_survivors(marks: list[tuple[int, Site]]) -> Site | None:
    """The traced line whose allocations are still alive, whatever holds them. Asking is slow, so it bisects."""

    def alive(first: int, last: int) -> int:
        return counter().surviving(marks[first][0], marks[last][0]) or 0

    first, last = 0, len(marks) - 1
    while last - first > 1:
        middle = (first + last) // 2
        first, last = (first, middle) if alive(first, middle) >= alive(middle, last) else (middle, last)
    return marks[last][1] if first < last and alive(first, last) else None


class Tracer:
    def __init__(
        self,
        session: Session,
        finding: Finding,
        extra: dict[str, object],
        ticks: int,
        gauge: Callable[[], int] | None = None,
    ) -> None:
        """A gauge is read after each line, for memory that has no route."""
        self.finding = finding
        self.rises: collections.Counter[Site] = collections.Counter()
        """By how much the gauge has risen in each line."""
        self._gauge = gauge
        self._level = gauge() if gauge else 0
        self.ticks_left = ticks
        self.routes = [
            Route(each, session.census, extra, session.time) for each in [finding, *finding.others] if each.holder
        ]
        self.order: dict[Site, int] = {}
        """When each line last ran."""
        self.marks: list[tuple[int, Site]] = []
        """The counter's mark at the end of each line."""
        self._session = session
        self._listener = session.shield(self._on_event)
        self._thread = threading.get_ident()
        self._lines = 0
        self._site: Site | None = None

    def start(self) -> None:
        # Examining has given Python objects to old tensors, which the first line must not seem to have made.
        self._session.census.find_tensors(Birth(self._session.time), generation=0)
        self._move_to(next(roots.running_frames(), None))
        lines.subscribe(self._listener)

    def stop(self) -> None:
        lines.unsubscribe(self._listener)
        self._session.line = None
        roots.drop_snapshots()

    def is_done(self) -> bool:
        has_keepers = bool(self.routes) and all(route.keeper for route in self.routes)
        return self.ticks_left <= 0 or has_keepers or self._lines > MAX_LINES

    def _on_event(self, frame: types.FrameType, event: str) -> None:
        if threading.get_ident() != self._thread:
            return
        self.settle()
        if self._lines <= MAX_LINES:
            self._move_to(frame.f_back if event == "return" else frame)
        else:
            self._site = None
            self.stop()

    def _move_to(self, frame: types.FrameType | None) -> None:
        while frame is not None and not is_user_file(frame.f_code.co_filename):
            frame = frame.f_back
        self._site = frame and Site.of(frame)
        self._session.line = self._site and (self._site, self._lines + 1)

    def settle(self) -> None:
        """Puts what has changed down to the line that was running."""
        if self._site is None:
            return
        self._lines += 1
        if self._gauge is not None:
            before_line, self._level = self._level, self._gauge()
            self.rises[self._site] += self._level - before_line
        self.order[self._site] = self._lines
        self.marks.append((counter().mark(), self._site))
        census, now = self._session.census, Birth(self._session.time, self._site, self._lines)
        fresh = census.find_tensors(now, generation=0)
        census.count_nodes(now, None if len(census) <= MAX_TENSORS_FOR_EACH_LINE else fresh)
        for route in self.routes:
            route.look_after(self._site)
