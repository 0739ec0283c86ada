"""Keeps a report's files up to date."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

from leakloop.reporting import page, record
from leakloop.reporting.record import Record

_reasons_told: set[int | None] = set()


def save(report: Record, output: str | None, html: str | None) -> None:
    if output:
        record.save(Path(output), report)
    if html:
        record.write_whole(Path(html), page.to_html(report))


@contextlib.contextmanager
def warning_on_failure() -> Iterator[None]:
    """A full disk is no reason to stop the job, or the watching. Each reason is told once."""
    try:
        yield
    except OSError as error:
        if error.errno not in _reasons_told:
            _reasons_told.add(error.errno)
            print(f"leakloop: cannot save the report: {error}", file=sys.stderr)
