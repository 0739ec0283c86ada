"""Reads the cause of growth from the links that hold the memory."""

from __future__ import annotations

import collections
import functools
import inspect
import queue
import sys
import types
from collections.abc import Iterator
from typing import Any

from leakloop.memory.census import PLAIN_TENSORS, is_node, storage_of
from leakloop.memory.links import Link, is_tensor
from leakloop.memory.site import Site
from leakloop.memory.wording import word_path
from leakloop.watch.facts import source
from leakloop.watch.facts.finding import Cause, Kept
from leakloop.watch.facts.series import MIN_RISES
from leakloop.watch.measure import roots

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


def resettable_owner(path: list[Link]) -> str | None:
    """The last object on the path whose class has a `reset` method, as the user would write it."""
    owners = [end for end, link in enumerate(path, 1) if inspect.getattr_static(type(link.target), "reset", None)]
    return word_path(path[: owners[-1]])[0] if owners else None


def _has_exception(path: list[Link]) -> bool:
    return any(issubclass(type(link.target), (BaseException, types.TracebackType)) for link in path)


def has_hooks(path: list[Link]) -> bool:
    """Those of a tensor, or of a module."""
    return any(link.kind == "hooks" or (link.kind == "attribute" and str(link.key).endswith("_hooks")) for link in path)


def behind_one_hook(path: list[Link]) -> int:
    """If the path leads through a hook that is registered once, and on to a container, this is the first named link
    behind that hook. Otherwise it is zero."""
    first = next((index for index, link in enumerate(path) if link.kind == "item"), 0)
    if (
        first == 0
        or not has_hooks(path[first - 1 : first])
        or not any(link.kind == "item" for link in path[first + 1 :])
    ):
        return 0

    def kind_of(hook: object) -> object:
        return _code_of(hook.__func__ if type(hook) is types.MethodType else hook) or type(hook)

    kinds = list(map(kind_of, dict.values(path[first - 1].target)))
    named = (index for index in range(first + 1, len(path)) if path[index].kind in ("attribute", "captured", "default"))
    return next(named, 0) if kinds.count(kind_of(path[first].target)) < MIN_RISES else 0


def is_private(path: list[Link]) -> bool:
    """Whether the path goes through a name that a library has marked as its own."""
    attributes = ((owner.target, link.key) for owner, link in zip(path, path[1:]) if link.kind == "attribute")
    owners = [each for each, name in attributes if str(name).startswith("_")]
    is_users = (roots.is_users(each) or roots.is_users(type(each)) for each in owners)
    return "._" in path[0].key or has_hooks(path) or not all(is_users)


def is_in_shared_memory(tensor: Any) -> bool:
    return (
        type(tensor) in PLAIN_TENSORS
        and tensor.device.type == "cpu"
        and storage_of(tensor)[1] > 0
        and not tensor.is_sparse
        and tensor.is_shared()
    )


def of_path(path: list[Link], kept: list[Kept]) -> Cause:
    if _has_exception(path):
        return Cause.EXCEPTIONS
    if has_hooks(path) or registrations_in(path):
        return Cause.HOOKS
    if any(type(link.target) is CACHE for link in path):
        return Cause.CACHE
    graph = next((index for index, link in enumerate(path) if is_node(link.target)), None)
    if graph is not None:
        return Cause.GRAPHS_IN_GRADIENT if path[graph - 1].kind == "grad" else Cause.GRAPHS
    return Cause.VIEWS if kept and kept[0].shown_bytes < kept[0].bytes else Cause.TENSORS


def of_cycle(cycle: list[Link]) -> Cause:
    kinds = {link.kind for link in cycle}
    if "grad" in kinds:
        return Cause.CYCLE_THROUGH_GRAD
    if any(is_node(a.target) and b.kind == "attribute" for a, b in zip(cycle, cycle[1:] + cycle[:1])):
        return Cause.CYCLE_THROUGH_CTX
    if _has_exception(cycle):
        return Cause.CYCLE_THROUGH_EXCEPTION
    if "hooks" in kinds:
        return Cause.CYCLE_THROUGH_HOOK
    if "saved" in kinds:
        return Cause.CYCLE_THROUGH_SAVED
    if any(issubclass(type(link.target), type) for link in cycle):
        return Cause.CYCLE_THROUGH_CLASS
    return Cause.CYCLE_THROUGH_FUNCTION if kinds & {"captured", "default", "self"} else Cause.CYCLE


def _code_of(thing: object) -> types.CodeType | None:
    """That of a function, or of a class's first method."""
    members: list[Any] = list(vars(thing).values()) if issubclass(type(thing), type) else [thing]
    for each in members:
        function = each.__func__ if type(each) in (staticmethod, classmethod) else each
        if type(function) is types.FunctionType:
            return function.__code__
    return None


def definitions_in(cycle: list[Link]) -> Iterator[Site]:
    """Where the user has defined the functions and classes of a cycle. Defining one is what closes it."""
    for link in cycle:
        target = link.target
        # PyTorch gives each Function a second class, for its nodes.
        target = vars(target).get("_forward_cls", target) if issubclass(type(target), type) else target
        code = _code_of(target)
        if code is not None and source.is_user_file(code.co_filename):
            site = Site(code.co_filename, code.co_firstlineno)
            yield source.class_around(site) if issubclass(type(target), type) else site


def registrations_in(path: list[Link]) -> list[Site]:
    """Where the user has registered the first hook on the path."""
    for link in path:
        code = link.target.__code__ if type(link.target) is types.FunctionType else None
        if code is not None and (sites := source.hook_registrations(code.co_filename, code)):
            return sites if source.is_user_file(code.co_filename) else []
    return []


def library_of_cycle(cycle: list[Link]) -> str | None:
    """The package that closes a cycle of Python objects, if none of them is the user's."""
    if any(is_node(link.target) or is_tensor(link.target) for link in cycle):
        return None
    packages = []
    for link in cycle:
        target = link.target
        name = getattr(target if _code_of(target) else type(target), "__module__", "") or ""
        if source.is_user_file(getattr(sys.modules.get(name), "__file__", None) or ""):
            return None
        packages += [name.partition(".")[0]] * (name not in ("builtins", "collections", "functools"))
    return packages[0] if packages else None
