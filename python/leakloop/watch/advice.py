"""The usual fix for what was found, in words. It is a pure function of the outcome."""

from __future__ import annotations

from leakloop.watch.classify import Kind, Outcome
from leakloop.watch.finding import Cause, Finding
from leakloop.watch.loops import Work

BY_CAUSE = {
    Cause.GRAPHS_IN_GRADIENT: "set `.grad` to None in each step, or use `torch.autograd.grad`",
    Cause.TENSORS: "bound or clear `{place}`; if it is meant to grow, allow it",
    Cause.VIEWS: "`.clone()` the view before it goes into `{place}`",
    Cause.CACHE: "take the cache decorator off `{place}`, or lower its `maxsize`: it keeps its arguments and results",
    Cause.HOOKS: "keep the handle and call its `remove()`, or register the hook only once",
    Cause.EXCEPTIONS: "keep `str(error)`, not the exception",
    Cause.ENLARGED: "keep only its newest part; if it is meant to grow, allow it",
    Cause.SPARSE_GRADIENT: "give its parameter to the optimizer, or freeze it",
    Cause.CYCLE: "clear one of these references when done, or make it a `weakref`",
    Cause.CYCLE_THROUGH_GRAD: "use `torch.autograd.grad` with `create_graph=True`, or set `.grad` to None",
    Cause.CYCLE_THROUGH_CTX: "use `ctx.save_for_backward`, not an attribute of `ctx`",
    Cause.CYCLE_THROUGH_EXCEPTION: "keep `str(error)`, not the exception",
    Cause.CYCLE_THROUGH_HOOK: "let the hook capture a detached tensor, or `remove()` it after backward",
    Cause.CYCLE_THROUGH_SAVED: "use the op's out-of-place form; or save `.detach()` in a pack hook",
    Cause.CYCLE_THROUGH_FUNCTION: "let the function capture only what it needs",
    Cause.CYCLE_THROUGH_CLASS: "define the class once, and pass it what it now captures",
    Cause.GARBAGE: "call `gc.collect()` now and then",
    Cause.PYTHON_OBJECTS: "bound or clear `{place}`, or close what goes into it; if it is meant to grow, allow it",
    Cause.NATIVE: "if the inputs' shapes vary, pad them to a few sizes, because libraries cache a kernel for each",
    Cause.PROCESSES: "make the loader once and use it again, rather than keep a new one in `{place}`",
    Cause.IN_CHILDREN: "look for what the data set keeps; with `num_workers=0`, `watch` can name it",
}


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
    elif finding.cause in BY_CAUSE:
        advice = BY_CAUSE[finding.cause].format(place=finding.place)
    else:
        return None
    return advice if result.kind is not Kind.FILLING else f"none, if it fits when full; or else {advice}"
