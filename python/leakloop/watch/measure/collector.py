"""Keeps account of what Python's collector frees, which runs as it would without leakloop.

The samples count that memory as if it were still there, until the script itself collects. So garbage shows as growth
however soon it is freed, and the job's peak stays what it was."""

from __future__ import annotations

import gc
from collections.abc import Callable
from typing import NamedTuple

from leakloop.memory.census import Census
from leakloop.watch.measure.shield import Shield


class Figures(NamedTuple):
    bytes: int = 0
    nodes: int = 0
    blocks: int = 0
    borrowed: int = 0
    hooks: int = 0


def _is_the_scripts(generation: int) -> bool:
    """Whether `gc.collect()` has started this collection. Python starts a full one only over two thresholds."""
    (young, _, old), (young_limit, _, old_limit) = gc.get_count(), gc.get_threshold()
    return generation == 2 and not (0 < 0.9 * young_limit < young and old > old_limit)


class Collector:
    def __init__(
        self, census: Census, find_tensors: Callable[[], object], measure: Callable[[], Figures], shield: Shield
    ) -> None:
        self.freed = Figures()
        self.spared = 0
        """The bytes that leakloop has collected while the job had its collector off, and so would still hold."""
        self._shield = shield
        self._census = census
        self._find_tensors = find_tensors
        self._measure = measure
        self._before: tuple[Figures, int] | None = None
        self._is_ours = False
        self._thresholds: tuple[int, ...] | None = None

    def around_collection(self, phase: str, details: dict[str, int]) -> None:
        """This is one of `gc.callbacks`."""
        if phase == "start":
            self._find_tensors()  # The census looks only at the youngest objects, which these are about to cease to be.
            if self._is_ours or not _is_the_scripts(details["generation"]):
                self._before = self._measure(), self._census.deaths
            else:
                self._before, self.freed, self.spared = None, Figures(), 0
        elif self._before is not None:
            (before, deaths), self._before = self._before, None
            # If no tensor has died, any difference is another thread's doing.
            if self._is_ours or (details["collected"] > 0 and self._census.deaths > deaths):
                changes = zip(self.freed, before, self._measure())
                self.freed = Figures(*(total + max(then - now, 0) for total, then, now in changes))

    def collect(self) -> None:
        self._is_ours, before, job_collects = True, self.freed.bytes, self._shield.job_collects
        try:
            gc.collect()
        finally:
            self._is_ours = False
        self.spared += 0 if job_collects else self.freed.bytes - before

    def pause(self) -> None:
        """Lets garbage lie for a moment, so that it can be examined."""
        self._thresholds = self._thresholds or gc.get_threshold()
        gc.set_threshold(0)

    def resume(self) -> None:
        if self._thresholds is not None:
            gc.set_threshold(*self._thresholds)
            self._thresholds = None
