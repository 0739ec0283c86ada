"""What is said and saved while the job is still running."""

from __future__ import annotations

import time
from collections.abc import Callable

from leakloop.reporting.formats import printable
from leakloop.reporting.record import Record
from leakloop.reporting.wording import notice
from leakloop.watch.answer.report import Subject, to_record
from leakloop.watch.facts import ranks
from leakloop.watch.facts.loops import Loop, Work
from leakloop.watch.measure.shield import warn
from leakloop.watch.process.watcher import Watcher
from leakloop.watch.verdict.classify import Kind, Outcome
from leakloop.watch.verdict.outlook import iterations_left

SECONDS_BETWEEN_SAVES = 1
TIME_SHARE = 0.003
CERTAIN_ITERATIONS = 20
CERTAIN_HOST_ITERATIONS = 200
URGENT_ITERATIONS = 100


def _deserves_notice(result: Outcome) -> bool:
    """Much looks like a leak at first and is none, so a notice waits, unless memory is nearly out."""
    loop = result.loop
    if result.kind in (None, Kind.FILLING) or loop is None or not loop.samples:
        return False
    if (left := iterations_left(result)) is not None and left < URGENT_ITERATIONS:
        return True
    if result.memory in ("host", "children"):
        return loop.iterations >= CERTAIN_HOST_ITERATIONS
    # An inner loop may drop its tensors when it ends, as generating a text does with its cache.
    may_drop = loop.work < Work.BACKWARD and result.nodes_per_iteration == 0
    if loop.parent is not None and not loop.parent.is_decided and result.kind is not Kind.RELEASED:
        return loop.iterations >= CERTAIN_ITERATIONS and loop.grows_by_itself() and not may_drop
    return loop.iterations >= CERTAIN_ITERATIONS


class Progress:
    def __init__(self, subject: Subject, publish: Callable[[Record], None] | None) -> None:
        self._subject = subject
        self._publish = publish
        self._has_noticed = False
        self._due = 0.0
        self._states: dict[Loop, tuple[object, ...]] = {}

    def on_sample(self, watcher: Watcher, loop: Loop) -> None:
        """Looks again whenever something has been learnt of the loop, and otherwise about once a second."""
        is_suspect = any([loop.finding, loop.host_finding, loop.resource_finding, loop.pile])
        state = (
            loop.is_decided,
            loop.examined_at,
            is_suspect,
            watcher.is_tracing,
            loop.iterations >= CERTAIN_ITERATIONS,
        )
        start = time.monotonic()
        if self._states.get(loop) == state and start < self._due:
            return
        self._states[loop] = state
        ranks.note()
        may_notice = is_suspect and not self._has_noticed and not watcher.is_tracing
        if may_notice or self._publish is not None:
            result = watcher.outcome_so_far()
            record = to_record(self._subject, result, is_finished=False)
            if self._publish is not None:
                self._publish(record)
            if may_notice and _deserves_notice(result):
                self._has_noticed = True
                warn(printable(notice(record)))
        self._due = start + max(SECONDS_BETWEEN_SAVES, (time.monotonic() - start) / TIME_SHARE)
