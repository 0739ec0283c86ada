from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import Callable


def assert_steady(step: Callable[[], object], iterations: int = 30, allow: Iterable[str] = ()) -> None:
    """Calls `step` again and again, and raises AssertionError, with the report of `watch`, if memory grows.

    `allow` names the variables and attributes that are meant to grow."""
    from leakloop.memory.site import Site
    from leakloop.watch import outcome, report
    from leakloop.watch.series import MIN_SAMPLES
    from leakloop.watch.session import Session

    __tracebackhide__ = True
    if iterations < MIN_SAMPLES:
        raise ValueError(f"assert_steady needs at least {MIN_SAMPLES} iterations, and was given {iterations}")
    caller = sys._getframe(1)
    here = Site(caller.f_code.co_filename, caller.f_lineno)
    with Session(only=here, allowed=[allow] if isinstance(allow, str) else allow, extra={"step": step}) as session:
        session.enter(here)
        for _ in range(iterations):
            step()
            session.tick(here)
        session.leave(here)
        result = outcome.conclude(session)
    if result.verdict != "steady":
        raise AssertionError(report.to_text(getattr(step, "__name__", "step"), result))
