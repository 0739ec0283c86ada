"""A framework with one bug of each kind. Each target file beside it exposes some of them."""

import ctypes

kept = []
broken = False


class Tensor:
    live = 0

    def __init__(self, *parents):
        Tensor.live += 16
        self.parents = parents
        self.stage = 0

    def __del__(self):
        Tensor.live -= 16

    def exp(self):
        return Tensor(self)

    def keep(self):
        kept.append(self)

    def close_cycle(self):
        self.itself = self

    def lose_heap(self):
        ctypes.CDLL(None).malloc(100)

    def read_null(self):
        ctypes.string_at(0)

    def write_null(self):
        ctypes.c_int.from_address(8).value = 1

    def fail_assertion(self):
        raise RuntimeError("internal assertion `count > 0` failed in tape.cpp")

    def fill_cache(self):
        if len(kept) < 50:
            kept.append(Tensor())

    def break_the_counter(self):
        global broken
        broken = True

    def advance(self, stage):
        if stage != self.stage:
            self.stage = 0
        elif stage == 0:
            self.stage = 1
        elif stage == 1:
            self.stage = 2
        elif stage == 2:
            self.stage = 3
        elif stage == 3:
            self.stage = 4
        elif stage == 4:
            self.stage = 5
        elif stage == 5:
            kept.append(self)


class Region:
    cache = None

    def __enter__(self):
        self.outer, Region.cache = Region.cache, Region.cache or []

    def __exit__(self, *error):
        Region.cache = self.outer


def cast(tensor):
    if Region.cache is not None:
        Region.cache.append(tensor)
    return Tensor(tensor)


def live_bytes():
    if broken:
        raise OSError("the counter is broken")
    return Tensor.live
