"""Measures the memory of the process itself and of its children."""

from __future__ import annotations

import contextlib
import ctypes
import importlib.util
import sys
from collections.abc import Callable

from leakloop.watch.series import MIN_RESIDENT_RISE

BLOCKS_OF_GARBAGE = 1000
MAX_PEAKS_SPARE = 4
"""`malloc` may keep this many times the tensors' peak for reuse. More than that is fragmentation, which is growth."""
SMALL_OBJECT_BYTES = 32
"""Python counts the blocks of its own allocator, but not their bytes. Few of them are smaller than this."""


class _MallocInfo(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in "arena _1 _2 _3 mapped _5 _6 in_use free _9".split()]


def _heap_reader() -> Callable[[], tuple[int, int]]:
    """Resident memory does not rise while freed memory is used again, but the heap in use does. Only glibc tells
    that, and how much it has kept of what was freed."""
    read = getattr(ctypes.CDLL(None), "mallinfo2", None) if sys.platform == "linux" else None
    if read is None:
        return lambda: (0, 0)
    read.restype = _MallocInfo

    def in_use_and_free() -> tuple[int, int]:
        info = read()
        return int(info.in_use + info.mapped) + SMALL_OBJECT_BYTES * sys.getallocatedblocks(), int(info.free)

    return in_use_and_free


class HostMeter:
    def __init__(self, is_wanted: bool) -> None:
        self.is_on = is_wanted and importlib.util.find_spec("psutil") is not None
        self._heap = _heap_reader()
        self._children = 0
        self._level: int | None = None
        self._rise = MIN_RESIDENT_RISE // 2
        self._samples = 0
        self._samples_between_collections: int | None = None
        if self.is_on:
            import psutil

            self._psutil = psutil
            self._process = psutil.Process()

    def resident(self) -> int:
        return int(self._process.memory_info().rss)

    def read(self, tensor_bytes: int, peak: int, looks_at_children: bool) -> tuple[int, int, int, int]:
        """Gives the `host`, `heap`, `children` and `spare` of a sample. `peak` is that of the tensors."""
        if not self.is_on:
            return 0, 0, 0, 0
        if looks_at_children:
            self._children = 0
            for child in self._process.children(recursive=True):
                with contextlib.suppress(self._psutil.Error):  # It has ended, or is another user's.
                    self._children += child.memory_full_info().uss
        in_use, free = self._heap()
        spare = min(free, MAX_PEAKS_SPARE * peak)
        return self.resident() - tensor_bytes, max(in_use - tensor_bytes, 0), self._children, spare

    def may_be_garbage(self, level: int) -> bool:
        """Python rarely collects old garbage, which would pass for growth until then. This says when to collect."""
        self._samples += 1
        self._level = level if self._level is None else self._level
        if level < self._level + self._rise and self._samples != self._samples_between_collections:
            return False
        self._level = max(level, self._level)
        return True

    def note_collection(self, collect: Callable[[], None]) -> None:
        """Collections stay as frequent as this one while they free much, and else become rarer."""
        before = sys.getallocatedblocks()
        collect()
        has_freed = before - sys.getallocatedblocks() > BLOCKS_OF_GARBAGE
        self._samples_between_collections = self._samples if has_freed else None
        self._rise *= 1 if has_freed else 2
        self._samples = 0
