"""From the links that hold the memory to the kind of growth, its cause and the usual fix."""

from __future__ import annotations

import collections
import functools
import queue
import types
from typing import Any

from leakloop.memory.census import is_node
from leakloop.memory.links import Link
from leakloop.watch.finding import Kept

CACHE = type(functools.lru_cache()(len))


def has_room(container: Any) -> bool:
    """Whether it is bounded, and not yet full."""
    kind = type(container)
    if issubclass(kind, collections.deque):
        return container.maxlen is not None and len(container) < container.maxlen
    if issubclass(kind, queue.Queue):
        return bool(0 < len(container.queue) < container.maxsize)
    if kind is CACHE:
        return bool(container.cache_info().currsize < (container.cache_info().maxsize or 0))
    return kind is list and len(container) > 1 and container[-1] is container[-2] is None


def _has_exception(path: list[Link]) -> bool:
    return any(issubclass(type(link.target), (BaseException, types.TracebackType)) for link in path)


def for_path(path: list[Link], place: str, kept: list[Kept]) -> tuple[str, str]:
    """`place` is the holder as the user would write it."""
    if _has_exception(path):
        return (
            "exceptions, whose tracebacks hold their frames' tensors",
            "keep `str(error)`, not the exception",
        )
    if any(link.kind == "hooks" or (link.kind == "attribute" and str(link.key).endswith("_hooks")) for link in path):
        return (
            "one more hook each time",
            "keep the handle and call its `remove()`, or register the hook only once",
        )
    if any(type(link.target) is CACHE for link in path):
        return (
            "tensors in a cache",
            "do not cache on tensors, which are hashed by identity; or lower `maxsize`",
        )
    graph = next((index for index, link in enumerate(path) if is_node(link.target)), None)
    if graph is not None and path[graph - 1].kind == "grad":
        return (
            "every iteration's graph in a gradient",
            "set `.grad` to None in each step, or use `torch.autograd.grad`",
        )
    if graph is not None:
        return "every iteration's graph", f"`.detach()` what goes into `{place}`; for a number, use `.item()`"
    if kept and kept[0].shown_bytes < kept[0].bytes:
        return (
            "views, each of which pins its whole base",
            f"`.clone()` the view before it goes into `{place}`",
        )
    return "one more tensor each time", f"bound or clear `{place}`; if it is meant to grow, allow it"


def for_enlarged(path: list[Link]) -> tuple[str, str]:
    if path[-1].kind == "grad":
        return "a sparse gradient that is never cleared", "give its parameter to the optimizer, or freeze it"
    return "a tensor that becomes ever larger", "keep only its newest part; if it is meant to grow, allow it"


def for_cycle(cycle: list[Link]) -> tuple[str, str]:
    kinds = {link.kind for link in cycle}
    if "grad" in kinds:
        return (
            "a cycle through `.grad`",
            "use `torch.autograd.grad` with `create_graph=True`, or set `.grad` to None",
        )
    if any(is_node(a.target) and b.kind == "attribute" for a, b in zip(cycle, cycle[1:] + cycle[:1])):
        return "a cycle through a ctx", "use `ctx.save_for_backward`, not an attribute of `ctx`"
    if _has_exception(cycle):
        return "a cycle through an exception's traceback", "keep `str(error)`, not the exception"
    if "hooks" in kinds:
        return (
            "a cycle through a hook",
            "let the hook capture a detached tensor, or `remove()` it after backward",
        )
    if "saved" in kinds:
        return (
            "a cycle through a saved tensor",
            "use the op's out-of-place form; or save `.detach()` in a pack hook",
        )
    if kinds & {"captured", "default", "self"}:
        return (
            "a cycle through a function that refers to its owner",
            "let the function capture only what it needs",
        )
    return "a reference cycle", "clear one of these references when done, or make it a `weakref`"
