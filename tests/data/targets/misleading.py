"""Ops whose totals mislead: leaks that come and go, and growth that is no leak. Each is one form of a test."""

import ctypes
import functools
import itertools
import os
import queue
import random
import subprocess
import threading
import time
from pathlib import Path


class T:
    pass


class Subclass(T):
    pass


kept = []
calls = itertools.count(1)
history = b""
log = open(os.devnull, "w")
handed_over = queue.SimpleQueue()
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_long]


def sound(x):
    return T()


def twenty_megabytes(x):
    kept.append(bytes(20_000_000))


def runs_out_of_handles(x):
    if len(kept) >= 256:
        raise RuntimeError("out of handles")
    kept.append(x)


def most_calls(x):
    if random.random() < 0.95:
        kept.append(x)


def every_tenth(x):
    if next(calls) % 10 == 0:
        kept.append(x)


def leak_and_log(x):
    log.write(f"call {len(kept)} of the op, with a line of about sixty characters\n")
    kept.append(bytes(10000))


def growing_buffer(x):
    global history
    history += bytes(8000)


def mapping(x):
    ctypes.memset(libc.mmap(None, 65536, 3, 0x22, -1, 0), 1, 65536)


def descriptor(x):
    os.open(os.devnull, os.O_RDONLY)


def subclass_cycle(x):
    y = Subclass()
    y.me = y


@functools.lru_cache(1024)
def cached(key):
    return [key]


def bounded_cache(x):
    cached(random.random())


@functools.lru_cache(10_000_000)
def roomy(key):
    return [key]


def roomy_cache(x):
    roomy(random.random())


def log_line(x):
    log.write(f"op {len(kept)}\n")


def reap():
    while True:
        handed_over.get()


@functools.cache
def start_reaper():
    threading.Thread(target=reap, daemon=True).start()


def deferred_free(x):
    start_reaper()
    handed_over.put(x)


def slow_leak(x):
    time.sleep(0.05)
    kept.append(x)


def spin(x):
    child = subprocess.Popen(["sleep", "600"])
    Path(__file__).with_name("pids").write_text(f"{os.getpid()} {child.pid}")
    while True:
        pass
