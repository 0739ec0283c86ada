"""Finds the Python container that holds growing host memory, by comparing the lengths of all at two times."""

from __future__ import annotations

import collections
import gc
import itertools
import multiprocessing.process
import subprocess
import sys
import types
from collections.abc import Iterator
from typing import Any

from leakloop.memory.census import of_type
from leakloop.memory.links import CONTAINERS, Link
from leakloop.memory.ownership import Reach, climb
from leakloop.memory.wording import word_path
from leakloop.watch.evidence import causes
from leakloop.watch.facts.finding import Cause, Finding
from leakloop.watch.measure import roots

SHARED = (type, types.ModuleType, types.FunctionType, types.FrameType)
MAX_OBJECTS_IN_AN_ENTRY = 50_000
MAX_SUSPECTS = 200
SAMPLED_ITEMS = 16


def _lengths(objects: list[Any]) -> Iterator[tuple[Any, int]]:
    """Each container with its length. A heap has millions of objects, so no Python code runs for each."""
    containers = of_type(CONTAINERS, objects)
    for kind in CONTAINERS:
        found = of_type(kind, containers)
        if kind is dict:
            # The collector does not list a dict of numbers, strings or arrays, so those are found in their owners.
            values = list(itertools.chain.from_iterable(map(dict.values, found)))
            found += itertools.filterfalse(gc.is_tracked, of_type(dict, values))
        yield from zip(found, map(kind.__len__, found))


def container_lengths() -> dict[int, int]:
    return {id(each): length for each, length in _lengths(gc.get_objects()) if length}


def _newest_entry(container: Any) -> Any:
    if issubclass(type(container), dict):
        return next(reversed(dict.values(container)))
    return next(iter(container)) if issubclass(type(container), set) else container[-1]


def _weigh(entry: Any, old: dict[int, int]) -> tuple[float, bool]:
    """Estimates the bytes that an entry holds, from a sample of each long list; and says if it holds a process."""
    total, has_process = 0.0, False
    seen = {id(entry)}
    pending = collections.deque([(entry, 1.0)])
    while pending and len(seen) < MAX_OBJECTS_IN_AN_ENTRY:
        thing, weight = pending.popleft()
        has_process |= issubclass(type(thing), (multiprocessing.process.BaseProcess, subprocess.Popen))
        is_array = type(thing) is getattr(sys.modules.get("numpy"), "ndarray", None)
        total += weight * (thing.nbytes if is_array else sys.getsizeof(thing))
        held = gc.get_referents(thing)
        sample = held[:: max(len(held) // SAMPLED_ITEMS, 1)] if type(thing) in (list, tuple) else held
        for each in sample:
            if id(each) not in seen and id(each) not in old and not issubclass(type(each), SHARED):
                seen.add(id(each))
                pending.append((each, weight * len(held) / len(sample)))
    return total, has_process


def find_container(before: dict[int, int], rise: float, of_children: bool) -> Finding | None:
    """The container that has grown since `before`, if it accounts for a fair part of the rise, or keeps processes."""
    objects = gc.get_objects()
    gains = [(gain, each) for each, length in _lengths(objects) if (gain := length - before.get(id(each), length)) > 0]
    suspects = []
    for gain, container in gains[:MAX_SUSPECTS]:
        size, has_process = _weigh(_newest_entry(container), before)
        if has_process if of_children else 8 * gain * size > rise:
            suspects.append((gain * size, container))
    suspects = [each for _, each in sorted(suspects, key=lambda entry: -entry[0])]
    del gains
    above, _ = climb(map(id, suspects), objects) if suspects else (set(), [])
    for variables in (roots.user_variables(), roots.library_variables()):
        reach = Reach()
        reach.spread(variables, lambda link: id(link.target) in above and type(link.target) is not types.ModuleType)
        for container in filter(reach.__contains__, suspects):
            return describe(reach.path_to(container), Cause.PROCESSES if of_children else Cause.PYTHON_OBJECTS)
    return None


def describe(path: list[Link], cause: Cause) -> Finding:
    chain = word_path(path)
    route = tuple((link.kind, link.key) for link in itertools.takewhile(lambda link: link.kind != "member", path))
    has_room = any(causes.has_room(link.target) for link in path)
    return Finding(
        cause,
        holder=path[0].key,
        place=chain[0],
        route=route,
        chain=chain,
        has_room=has_room,
        is_private=causes.is_private(path),
    )
