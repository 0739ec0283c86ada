"""Tells the native libraries of a target's own code from those of the framework, of Python and of the system."""

from __future__ import annotations

import functools
import mmap
import os
import re
import sys
import sysconfig


def loaded() -> set[str]:
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        return set(re.findall(r"(?m)^\S+ r-xp \S+ \S+ \S+ +(/.*)$", maps.read()))


@functools.cache
def note_base() -> tuple[set[str], tuple[str, ...]]:
    """Whatever is loaded at the first call is the base, with what it may load later from the same places."""
    files = loaded()
    # Anyone may install a module into a folder of the import path.
    folders = set(map(os.path.dirname, files)) - set(map(os.path.realpath, sys.path))
    folders.add(os.path.realpath(os.path.join(sysconfig.get_path("stdlib"), "lib-dynload")))
    packages = [vars(module).get("__path__") for name, module in sys.modules.items() if module and "." not in name]
    return files | folders, tuple(
        os.path.realpath(each[0]) + os.sep for each in packages if type(each) is list and each
    )


@functools.cache
def is_own(library: str) -> bool:
    places, packages = note_base()
    path = library if library in places else os.path.realpath(library)
    is_known = path in places or os.path.dirname(path) in places or path.startswith(packages)
    return os.path.isabs(library) and not is_known


def own() -> list[str]:
    return sorted(filter(is_own, loaded()))


def is_built_with_asan(library: str) -> bool:
    """A library's file may have been deleted since it was loaded, as after a build in a temporary folder."""
    if not os.path.exists(library):
        return False
    with open(library, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        return contents.find(b"__asan_init\0") >= 0
