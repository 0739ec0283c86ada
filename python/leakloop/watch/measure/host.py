"""Measures the memory of the process itself and of its children."""

from __future__ import annotations

import ctypes
import importlib.util
import os
import re
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

from leakloop.memory.gauges import Gauge, Resource
from leakloop.watch.facts.allowance import Allowance
from leakloop.watch.facts.series import MIN_RESIDENT_RISE
from leakloop.watch.measure.shield import tolerating

BYTES_OF_GARBAGE = 2**19
BLOCKS_OF_GARBAGE = 1000
"""A collection has freed much if it has freed these bytes; or these blocks, where the heap cannot be read."""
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


def _read_sizes(path: str, field: bytes) -> int:
    """The sum of that field's values in a file of /proc, in bytes."""
    with open(path, "rb") as file:
        return 1024 * sum(map(int, re.findall(rb"^(?:%s):\s*(\d+)" % field, file.read(), re.MULTILINE)))


def _may_have_children() -> bool:
    """Listing them takes a pass over all processes. This neither waits for a child nor reaps one."""
    try:
        if sys.platform == "linux":
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


class HostMeter:
    def __init__(self, is_wanted: bool) -> None:
        self.is_on = is_wanted and importlib.util.find_spec("psutil") is not None
        self._heap = _heap_reader()
        self._heap_reading = Allowance(seconds=0.2, share=0.003)
        self._in_use = self._free = self._children = 0
        self._descriptors = 0
        self._resident = 0
        self._level: int | None = None
        self._rise = MIN_RESIDENT_RISE // 2
        self._samples = 0
        self._in_vain = Allowance(seconds=0.3, share=0.005)
        """For collections that free nothing."""
        self._samples_between_collections: int | None = None
        if self.is_on:
            import psutil

            self._psutil = psutil
            self._process = psutil.Process()

    def resident(self) -> int:
        """The pages of mapped files are left out, because the system takes them back when it needs them."""
        with tolerating(OSError):  # The job has used up its descriptors.
            without_files = sys.platform == "linux" and _read_sizes("/proc/self/status", b"RssAnon|RssShmem")
            self._resident = without_files or self._process.memory_info().rss
        return self._resident

    def handles(self) -> dict[Gauge, int]:
        if not self.is_on:
            return {}
        if os.name == "posix":
            with tolerating(OSError):  # Counting takes a descriptor too.
                self._descriptors = self._process.num_fds()
        return {Gauge(Resource.THREADS): threading.active_count(), Gauge(Resource.DESCRIPTORS): self._descriptors}

    def read(self, tensor_bytes: int, peak: int, is_thorough: bool) -> tuple[int, int, int, int]:
        """Gives the `host`, `heap`, `children` and `spare` of a sample. `peak` is that of the tensors.

        Unless it is thorough, it repeats the figures that are slow to read: glibc walks all its free blocks."""
        if not self.is_on:
            return 0, 0, 0, 0
        if is_thorough:
            with tolerating(OSError):
                children = self._process.children(recursive=True) if _may_have_children() else []
                self._children = sum(map(self._bytes_of_child, children))
        if is_thorough or self._heap_reading.affords():
            with self._heap_reading.spending():
                in_use, self._free = self._heap()
            self._in_use = max(in_use - tensor_bytes, 0)
        return self.resident() - tensor_bytes, self._in_use, self._children, min(self._free, MAX_PEAKS_SPARE * peak)

    def _bytes_of_child(self, child: Any) -> int:
        try:
            if os.path.exists(rollup := f"/proc/{child.pid}/smaps_rollup"):
                return _read_sizes(rollup, b"Private_Dirty")
            return int(child.memory_full_info().uss)
        except (self._psutil.Error, OSError):  # It has ended, or is another user's.
            return 0

    def may_be_garbage(self, level: int) -> bool:
        """Python rarely collects old garbage, which would pass for growth until then. This says when to collect."""
        self._samples += 1
        if not self._in_vain.affords():
            return False
        self._level = level if self._level is None else self._level
        if level < self._level + self._rise and self._samples != self._samples_between_collections:
            return False
        self._level = max(level, self._level)
        return True

    def note_collection(self, collect: Callable[[], None]) -> None:
        """Collections stay as frequent as this one while they free much, and else become rarer."""
        blocks, (heap, _), start = sys.getallocatedblocks(), self._heap(), time.perf_counter()
        collect()
        has_freed = (
            heap - self._heap()[0] > BYTES_OF_GARBAGE if heap else blocks - sys.getallocatedblocks() > BLOCKS_OF_GARBAGE
        )
        self._samples_between_collections = self._samples if has_freed else None
        self._rise *= 1 if has_freed else 2
        self._in_vain.spent += 0 if has_freed else time.perf_counter() - start
        self._samples = 0
