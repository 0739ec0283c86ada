"""Chooses the objects whose reference counts steps/preload watches, and names the one that rises."""

from __future__ import annotations

import ctypes
import functools
import gc
import itertools
import sys
import types
from collections.abc import Iterable
from typing import Any

from leakloop.worker import libraries
from leakloop.worker.survivors import addresses

MAX_FROM_A_SCRIPT = 1000
SINGLETONS = [None, True, False, NotImplemented, Ellipsis, (), "", b"", *range(-5, 257)]


def is_deep_in_base(module: dict[str, Any]) -> bool:
    """Such modules are many, and each count that is watched slows every step."""
    packages = libraries.note_base()[1]
    return str(module.get("__name__")).count(".") > 1 and str(module.get("__file__")).startswith(packages)


class References:
    """Native code mostly takes references to modules, to their contents, and to what it is given."""

    def __init__(self, library: ctypes.PyDLL) -> None:
        self._library = library
        self._objects: list[Any] = []
        self._modules: set[str] = set()
        self._from_scripts: set[int] = set()
        self._number = ctypes.c_size_t()
        self._pointer = ctypes.byref(self._number)
        self._watch(SINGLETONS)

    def _watch(self, objects: Iterable[Any]) -> None:
        distinct = {id(each): each for each in objects}
        in_order = sorted(distinct)  # They are then read in the order of memory.
        self._objects += map(distinct.get, in_order)
        self._library.leakloop_watch_references(*addresses(in_order))

    def watch_modules(self) -> None:
        """The names count too, because they are the strings that native code interns."""
        new = sys.modules.keys() - self._modules - {"__main__"}
        self._modules |= new
        modules = [sys.modules[name] for name in new if not name.startswith("leakloop")]
        contents = [vars(each) for each in modules if isinstance(each, types.ModuleType)]
        contents = list(itertools.filterfalse(is_deep_in_base, contents))
        self._watch([*modules, *contents, *(part for each in contents for item in each.items() for part in item)])

    def watch_script(self, names: dict[str, Any]) -> None:
        found = [value for name, value in names.items() if not name.startswith("_")]
        new: list[object] = []
        for each in found:
            is_shared = isinstance(each, types.ModuleType) or (type(each) is dict and "__spec__" in each)
            if not is_shared and id(each) not in self._from_scripts and len(new) < MAX_FROM_A_SCRIPT:
                self._from_scripts.add(id(each))
                new.append(each)
                found += [] if isinstance(each, type) else gc.get_referents(each)
        self._watch(new)

    def read(self, reads_all: bool) -> int:
        """The most readings in a row at which one count has risen."""
        return int(self._library.leakloop_read_references(reads_all, self._pointer))

    def name_of_rising(self) -> str:
        """The name is the same in any process, because it goes into a signature."""
        thing = self._objects[self._number.value]
        kind = type(thing)
        if kind in (type(None), bool, int, str):
            return repr(thing)[:40]
        if isinstance(thing, (types.ModuleType, type, types.FunctionType, types.BuiltinFunctionType)):
            word = (
                "module" if isinstance(thing, types.ModuleType) else "class" if isinstance(thing, type) else "function"
            )
            return f"the {word} {thing.__name__}"
        return f"an instance of {kind.__name__}"


@functools.cache
def references_in(library: ctypes.PyDLL) -> References:
    return References(library)
