"""Has steps/preload scan the blocks that survive, and adds what only Python can tell: names, and calls."""

from __future__ import annotations

import collections
import contextlib
import ctypes
import functools
import gc
import json
import os
import sys
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from leakloop.worker import libraries

Block = dict[str, Any]

SIZED = (list, dict, set, collections.deque, collections.OrderedDict, collections.defaultdict)
CONTAINERS = (*SIZED, tuple, frozenset, types.CellType, types.MethodType, functools.partial, property)
MAX_WATCHED = 16


def object_at(address: int) -> Any:
    return ctypes.cast(address, ctypes.py_object).value


def addresses(values: Sequence[int]) -> tuple[Any, ctypes.c_size_t]:
    return (ctypes.c_size_t * len(values))(*values), ctypes.c_size_t(len(values))


def all_types() -> list[int]:
    found, waiting = set(), [object]
    while waiting:
        kind = waiting.pop()
        if id(kind) not in found:
            found.add(id(kind))
            waiting += type.__subclasses__(kind)
    return sorted(found)


def module_roots() -> list[int]:
    """A search starts from these. The script comes last, because it only borrows what it imports."""
    names = sorted(sys.modules, key=lambda name: name == "__main__")
    return [id(sys.modules[name]) for name in names if not name.startswith("leakloop.worker")]


def describe(thing: Any) -> Block:
    """None of this runs code of the object's own, which may be in any state."""
    kind = type(thing)
    if issubclass(kind, type):
        return {"kind": "class", "name": thing.__name__}
    if issubclass(kind, types.ModuleType):
        return {"kind": "module", "name": str(object.__getattribute__(thing, "__dict__").get("__name__"))}
    if kind is types.FunctionType:
        return {"kind": "function", "name": thing.__qualname__.rpartition(".")[2]}
    if kind is types.FrameType:
        return {"kind": "frame", "name": f"the frame of {thing.f_code.co_name}"}
    described: Block = {"kind": "container" if kind in CONTAINERS else "instance", "name": kind.__name__}
    if kind is collections.deque:
        described["capacity"] = thing.maxlen or 0
    elif kind.__name__ == "_lru_cache_wrapper":
        described["capacity"] = thing.cache_info().maxsize or 0
    return described


def fields_of(thing: Any, native_attributes: list[str]) -> Iterator[tuple[Any, str]]:
    """Each object that this one refers to by a name, with that name. A lone "." leads to the dict of attributes."""
    kind = type(thing)
    if issubclass(kind, dict):
        yield from ((value, f"[{key!r}]") for key, value in dict.items(thing) if type(key) is str)
    if kind is types.FunctionType:
        yield from zip(thing.__closure__ or (), (f" captures {name}" for name in thing.__code__.co_freevars))
    if kind in CONTAINERS and kind is not types.MethodType:
        return
    if issubclass(kind, type):
        yield from ((each, ".") for each in gc.get_referents(vars(thing)))
        return
    for base in kind.__mro__:
        for name, member in vars(base).items():
            is_readable = type(member) is types.GetSetDescriptorType and name in ("__dict__", *native_attributes)
            if is_readable or (type(member) is types.MemberDescriptorType and name != "__closure__"):
                with contextlib.suppress(Exception):
                    value = member.__get__(thing)
                    yield value, "." if name == "__dict__" else f".{name}"
                    if name == "__dict__":
                        yield from ((each, f".{key}") for key, each in value.items())


class Survivors:
    """`origin_of` says whose code a file is. Of native objects, only the `native_attributes` are safe to read."""

    def __init__(self, library: ctypes.PyDLL, origin_of: Callable[[str], str], native_attributes: list[str]) -> None:
        self._library = library
        self._origin_of = origin_of
        self._native_attributes = native_attributes
        self._graph: Block = {}
        self._watched: list[int] = []
        self._alive: list[Any] = []

    def _read_graph(self, roots: list[int], with_largest: bool) -> Block:
        self._library.leakloop_scan.restype = ctypes.c_char_p
        plain_class = ctypes.py_object(Survivors)
        own = os.fsencode("".join(f"\n{each}\n" for each in libraries.own()))
        text = self._library.leakloop_scan(*addresses(all_types()), plain_class, *addresses(roots), own, with_largest)
        return dict(json.loads(text))

    def scan(self, purpose: str) -> None:
        """The purposes are those of `Scan` in steps/runner.h."""
        self._graph = self._read_graph(module_roots() if purpose in ("holders", "buffer") else [], purpose == "buffer")
        blocks = self._graph["blocks"]
        paths = [[*block["holder"], block] for block in blocks if "holder" in block]
        names: dict[int, Block] = {}
        for block in [*blocks, *(step for path in paths for step in path)]:
            if address := block.get("object"):
                block.update(names.get(address) or names.setdefault(address, describe(object_at(address))))

        @functools.cache
        def labels_in(address: int) -> dict[int, str]:
            fields = list(fields_of(object_at(address), self._native_attributes))
            return {id(value): label for value, label in reversed(fields)}

        def label(owner: Block, owned: Block) -> str:
            return labels_in(owner["object"]).get(owned.get("object", 0), "") if "object" in owner else ""

        for block in blocks:
            for edge in block.get("edges", []):
                edge.append(label(block, blocks[edge[0]]))
        # The fields of an instance may lie in a buffer, and a function's cells lie in a tuple.
        for owner in (block for block in blocks if block.get("kind") in ("instance", "function")):
            for middle in (blocks[edge[0]] for edge in owner.get("edges", [])):
                if "classes" not in middle and middle.get("name") in (None, "tuple"):
                    for edge in middle.get("edges", []):
                        edge[3] = edge[3] or label(owner, blocks[edge[0]])
        for path in paths:
            if path[0].get("kind") == "module":
                file = object.__getattribute__(object_at(path[0]["object"]), "__dict__").get("__file__")
                path[0]["origin"] = self._origin_of(str(file or "<built in>"))
            for owner, owned in zip(path, path[1:]):
                owner["label"] = label(owner, owned)
            for owner, middle, owned in zip(path, path[1:], path[2:]):
                if "classes" not in middle and middle.get("name") in (None, "tuple"):
                    owner["label"] = owner["label"] or label(owner, owned)

    def mark_collected(self) -> None:
        """Notes which of the scanned objects a collection has freed since."""
        alive = {block.get("object") for block in self._read_graph([], False)["blocks"]}
        for block in self._graph["blocks"]:
            block["is_collected"] = "object" in block and block["object"] not in alive

    def watch_holders(self, watches_descriptors: bool) -> bool:
        """From now on, notes which line adds to each holding container. Returns whether there is any."""
        self._watched = [0] if watches_descriptors else []
        for block in self._graph["blocks"]:
            steps = [step for step in block.get("holder", []) if "object" in step and "is_leaked" not in step]
            if steps and type(object_at(address := steps[-1]["object"])) in SIZED:
                block["container"] = address
                if address not in self._watched and len(self._watched) < MAX_WATCHED:
                    self._watched.append(address)
        self._alive = [object_at(address) for address in self._watched if address]
        for address in self._watched:
            self._library.leakloop_watch(ctypes.c_void_p(address))
        return bool(self._watched)

    def has_seen_additions(self) -> bool:
        return all(map(self._library.leakloop_last_addition, range(len(self._watched))))

    def graph(self) -> Block:
        self._alive.clear()
        additions = {each: self._library.leakloop_last_addition(number) for number, each in enumerate(self._watched)}
        self._graph["opened_by"] = additions.get(0, 0)
        waiting = list(additions.values())
        for block in self._graph["blocks"]:
            block["kept_by"] = additions.get(block.get("container", -1), 0)
            waiting.append(block["call"])
        calls: dict[int, list[Any]] = {}
        texts, numbers = (ctypes.c_char_p * 3)(), (ctypes.c_int * 2)()
        while waiting:
            if (number := waiting.pop()) and number not in calls:
                waiting.append(self._library.leakloop_read_call(number, texts, numbers))
                module, function, file = map(os.fsdecode, texts)
                function = function.replace("<locals>.", "")
                calls[number] = [number, waiting[-1], module, function, file, *numbers, self._origin_of(file)]
        are_files_own = list(map(libraries.is_own, self._graph["files"]))
        return {**self._graph, "calls": list(calls.values()), "are_files_own": are_files_own}
