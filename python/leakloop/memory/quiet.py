"""Silences a warning that leakloop provokes, and leaves the job's own as they would be.

The functions of `warnings` make Python forget which warnings it has shown, so its filters are changed directly."""

from __future__ import annotations

import contextlib
import re
import warnings
from collections.abc import Iterator
from typing import Any


@contextlib.contextmanager
def ignoring_warnings(message: str = "") -> Iterator[None]:
    filters: Any = warnings.filters
    filters.insert(0, entry := ("ignore", re.compile(message), Warning, None, 0))
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):  # The job has reset its filters.
            filters.remove(entry)
