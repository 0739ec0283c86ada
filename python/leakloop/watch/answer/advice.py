"""The usual fix for what was found, in words. It is a pure function of the outcome."""

from __future__ import annotations

from leakloop.memory.site import Site
from leakloop.watch.facts.finding import Cause, Finding
from leakloop.watch.verdict.classify import Kind, Outcome


def is_inference(result: Outcome) -> bool:
    """Whether the loop makes graphs that nothing differentiates."""
    loop, finding = result.loop, result.finding
    if loop is None or finding is None or finding.fate.is_differentiated or finding.is_read_back:
        return False
    return not loop.feeds_backward and not loop.calls_grad


def validating_call(result: Outcome) -> Site | None:
    """Of a loop that also serves training, the call whose graphs nothing differentiates."""
    loop = result.loop
    if loop is None or loop.calls_grad or not loop.feeds_backward:
        return None
    trains = any(pile.caller == result.caller and pile.finding.fate.is_differentiated for pile in loop.piles)
    return None if trains else result.caller


def _is_evaluation(finding: Finding) -> bool:
    """Whether nothing differentiates the graphs that are kept, whatever else the loop does."""
    return finding.is_unused and not finding.fate.is_differentiated and not finding.is_read_back


def _for_graphs(result: Outcome, finding: Finding) -> str:
    if is_inference(result):
        return "run this loop under `torch.no_grad()`, which is per thread: nothing differentiates what it computes"
    if call := validating_call(result):
        return f"make only the call in line {call.line} under `torch.no_grad()`; other calls of this loop train"
    if result.kind is Kind.RELEASED and result.loop is not None and result.loop.feeds_backward:
        return f"in the runs that do not train, `.detach()` what goes into `{finding.place}`; the others need its graph"
    if _is_evaluation(finding) and not (result.loop and result.loop.calls_grad):
        return f"compute what goes into `{finding.place}` under `torch.no_grad()`; for a number, also use `.item()`"
    if finding.is_private:
        return "`.detach()` what this line gives to the library, which keeps it; for a number, use `.item()`"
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
    elif finding.is_private and "{place}" in (finding.cause.advice or "") and finding.cause is not Cause.GRAPHS:
        advice = (
            f"a library keeps what this line gives it, behind `{finding.holder}`; give it a number or a file's path"
        )
    elif finding.resettable:
        advice = f"call `{finding.resettable}.reset()` once you have read its result"
    elif finding.cause is Cause.GRAPHS:
        advice = _for_graphs(result, finding)
    elif finding.cause is Cause.TENSORS and finding.last_key:
        advice = f"drop the field {finding.last_key!r} from the entries of `{finding.place}`, or allow that to grow"
    elif finding.cause.advice:
        advice = finding.cause.advice.format(place=finding.place)
    else:
        return None
    return advice if result.kind is not Kind.FILLING else f"none, if it fits when full; or else {advice}"
