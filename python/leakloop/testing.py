from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Callable

from leakloop.reporting import gate, text


def assert_steady(
    step: Callable[[], object],
    iterations: int = 30,
    allow: Iterable[str] = (),
    host: bool = False,
    max_peak: int | str | None = None,
) -> None:
    """Calls `step` again and again, and raises AssertionError, with the report of `watch`, if memory grows.

    `allow` names the variables and attributes that are meant to grow. `host` judges the process's memory too.
    It also raises if the tensors' peak is above `max_peak`, which is bytes or a size such as "2GiB"."""
    from leakloop.memory.site import Site
    from leakloop.watch.answer import report
    from leakloop.watch.facts.series import MIN_SAMPLES
    from leakloop.watch.process.watcher import Watcher

    __tracebackhide__ = True
    limit = None if max_peak is None else gate.size_of(max_peak)
    if iterations < MIN_SAMPLES:
        raise ValueError(f"assert_steady needs at least {MIN_SAMPLES} iterations, and was given {iterations}")
    here = Site.of(sys._getframe(1))
    with Watcher(here, [allow] if isinstance(allow, str) else allow, {"step": step}, measures_host=host) as watcher:
        if host and not watcher.session.host.is_on:
            raise ImportError("assert_steady needs psutil to judge the process's memory")
        session = watcher.session
        enter, tick, leave = map(watcher.shield, (session.enter, session.tick, session.leave))
        enter(here)
        for _ in range(iterations):
            step()
            tick(here)
        leave(here)
        result = watcher.outcome()
    record = gate.judged(report.to_record(report.Subject(getattr(step, "__name__", "step")), result), limit)
    if gate.exit_code(record) != 0:
        raise AssertionError(text.to_text(record))
