"""How much of the job's time one part of the watching may take."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator


class Allowance:
    """It starts with some seconds, so that a short script gets every detail, and grows by a share of the run."""

    def __init__(self, seconds: float, share: float) -> None:
        self.spent = 0.0
        self._seconds = seconds
        self._share = share
        self._started = time.perf_counter()

    def total(self) -> float:
        return self._seconds + self._share * (time.perf_counter() - self._started)

    def affords(self, seconds: float = 0) -> bool:
        return self.spent + seconds < self.total()

    @contextlib.contextmanager
    def spending(self) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.spent += time.perf_counter() - start
