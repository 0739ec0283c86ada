"""Finds who takes a resource, and the container that keeps PyTorch's objects for it."""

from __future__ import annotations

import collections
from typing import Any

import torch

from leakloop.memory.gauges import HANDLES, Gauge, Resource
from leakloop.memory.links import Link
from leakloop.memory.ownership import Reach, is_data
from leakloop.memory.resources import resources
from leakloop.watch.evidence import host_holders
from leakloop.watch.evidence.diagnosis import places_in
from leakloop.watch.facts.finding import Cause, Finding
from leakloop.watch.facts.series import MIN_RISES

OWNING_CLASSES = {
    Resource.EVENTS: ("Event", "_CudaEventBase"),
    Resource.GRAPHS: ("_CUDAGraph",),
    Resource.PRIVATE_POOLS: ("_CUDAGraph", "_MemPool"),
}
"""Those of `torch._C` whose instances keep each resource."""


def find(gauge: Gauge, variables: list[Link]) -> Finding:
    classes = tuple(
        getattr(torch._C, each) for each in OWNING_CLASSES.get(gauge.resource, ()) if hasattr(torch._C, each)
    )
    owners: dict[Any, list[object]] = collections.defaultdict(list)
    reach = Reach()
    if classes:
        reach.spread(variables, is_data)
        places = places_in(reach)
        for thing in reach.objects():
            if issubclass(type(thing), classes):
                owners[places[id(thing)]].append(thing)
    most = max(owners.values(), key=len, default=[])
    finding = Finding(Cause.of(gauge.resource))
    if len(most) >= MIN_RISES:
        path = reach.path_to(most[-1])
        container = next((index for index, link in enumerate(path) if link.kind in ("item", "member")), len(path))
        finding = host_holders.describe(path[:container], finding.cause)
    finding.gauge, finding.stack = gauge, [] if gauge.resource in HANDLES else resources().stack_of(gauge)
    return finding
