"""How long it is until a leak has used up the memory."""

from __future__ import annotations

import contextlib
import itertools
import os
import statistics
from collections.abc import Iterator
from pathlib import Path

from leakloop.memory.gauges import Gauge, Resource
from leakloop.watch.verdict.classify import Kind, Outcome

CGROUPS = Path("/sys/fs/cgroup")


def cgroup_limits(membership: Path = Path("/proc/self/cgroup"), root: Path = CGROUPS) -> Iterator[int]:
    """A container or a scheduler may limit the process's control group, or any above it."""
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controllers, group = line.split(":", 2)
        folder, name = (root / "memory", "memory.limit_in_bytes") if controllers else (root, "memory.max")
        for each in [Path(group), *Path(group).parents] if controllers in ("", "memory") else ():
            with contextlib.suppress(OSError, ValueError):  # There is no such file, or it says "max".
                yield int((folder / each.relative_to("/") / name).read_text())


def free_host_bytes() -> int:
    """The least that the machine, the control groups and the process's own limit leave."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    free = [psutil.virtual_memory().available, *(limit - used.rss for limit in cgroup_limits())]
    if hasattr(psutil, "RLIMIT_AS") and (limit := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        free.append(limit - used.vms)
    return max(min(free), 0)


def max_descriptors() -> int | None:
    return os.sysconf("SC_OPEN_MAX") if os.name == "posix" else None


def iterations_left(result: Outcome) -> float | None:
    if result.kind is not Kind.UNBOUNDED or result.loop is None or not result.loop.is_decided:
        return None
    loop = result.loop
    if result.memory == Resource.DESCRIPTORS.value and (limit := result.evidence.max_descriptors):
        free: int | None = limit - loop.samples[-1].value(Gauge(Resource.DESCRIPTORS))
        rate = result.count_per_iteration
    elif device := next((each for each in result.evidence.devices if each.name == result.device), None):
        # A small tensor takes a whole block.
        blocks = loop.trend(Gauge(Resource.BLOCKS, device.name)).rate if result.memory == "tensors" else 0
        free, rate = device.free_bytes, blocks or result.bytes_per_iteration
    else:
        # Nodes and Python's objects take host memory too, and may outweigh the tensors.
        # The median leaves out what examining the heap has taken or freed.
        figure, late = "heap" if loop.samples[-1].heap else "host", loop.samples[len(loop.samples) // 4 :]
        fresh = [next(same) for _, same in itertools.groupby(late, lambda each: each.value(figure))]
        rises = [(b.value(figure) - a.value(figure)) / (b.iteration - a.iteration) for a, b in zip(fresh, fresh[1:])]
        beside = statistics.median(rises[1:] or rises or [0])
        free = result.evidence.free_host_bytes
        rate = result.bytes_per_iteration + (0 if result.memory == "host" else max(beside, 0))
    return free / rate if free is not None and rate > 0 else None


def seconds_left(result: Outcome) -> float | None:
    left = iterations_left(result)
    if left is None or result.loop is None:
        return None
    samples = result.loop.samples
    pairs = zip(samples, samples[1:])
    own = statistics.median(
        (b.clock - b.watching - a.clock + a.watching) / (b.iteration - a.iteration) for a, b in pairs
    )
    watched = (samples[-1].clock - samples[0].clock) / (samples[-1].iteration - samples[0].iteration)
    # Watching can take most of the first iterations' time, but its share then falls.
    return round(left * min(watched, 2 * own), 1)
