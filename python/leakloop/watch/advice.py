"""The usual fix for what was found, in words. It is a pure function of the outcome."""

from __future__ import annotations

from leakloop.watch.classify import Kind, Outcome
from leakloop.watch.finding import Cause, Finding
from leakloop.watch.loops import Work


def is_inference(result: Outcome) -> bool:
    """Whether the loop makes graphs that nothing differentiates."""
    loop, finding = result.loop, result.finding
    if loop is None or finding is None or finding.fate.is_differentiated or finding.is_read_back:
        return False
    return max(loop.work, loop.nested_work) < Work.BACKWARD and not loop.may_differentiate


def _is_evaluation(finding: Finding) -> bool:
    """Whether nothing differentiates the graphs that are kept, whatever else the loop does."""
    return finding.is_unused and not finding.fate.is_differentiated and not finding.is_read_back


def _for_graphs(result: Outcome, finding: Finding) -> str:
    if is_inference(result):
        return "run this loop under `torch.no_grad()`, which is per thread: nothing differentiates what it computes"
    if _is_evaluation(finding):
        return f"compute what goes into `{finding.place}` under `torch.no_grad()`; for a number, also use `.item()`"
    if finding.is_read_back:
        return f"clear `{finding.place}` once each step is done; do not detach its entries, which are differentiated"
    if finding.is_chained and finding.fate.is_differentiated:
        return f"`.detach()` or reset `{finding.place}` after each backward pass"
    return f"`.detach()` what goes into `{finding.place}`; for a number, use `.item()`"


def advise(result: Outcome) -> str | None:
    finding = result.finding
    if finding is None or result.kind is None:
        return None
    if finding.closing_library:
        advice = f"{finding.closing_library} closes this cycle, so make the object only once, or call `gc.collect()`"
    elif finding.resettable:
        advice = f"call `{finding.resettable}.reset()` once you have read its result"
    elif finding.cause is Cause.GRAPHS:
        advice = _for_graphs(result, finding)
    elif finding.cause.advice:
        advice = finding.cause.advice.format(place=finding.place)
    else:
        return None
    return advice if result.kind is not Kind.FILLING else f"none, if it fits when full; or else {advice}"
