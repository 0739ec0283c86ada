"""The figures that are judged apart, so that a fall of one cannot hide a rise of another."""

from __future__ import annotations

import enum
from typing import NamedTuple


class Resource(enum.Enum):
    """Each value is a report's `memory`. cuda_calls.h has the first six in the same order."""

    DEVICE_MEMORY = "device memory"
    PINNED_MEMORY = "pinned memory"
    EVENTS = "events"
    STREAMS = "streams"
    GRAPHS = "graphs"
    FAILURES = "failures"
    """How many calls for device memory have found none."""
    PRIVATE_POOLS = "private pools"
    TENSORS = "tensors"
    BLOCKS = "blocks"
    """The bytes of tensors, rounded up as the device's allocator does."""
    DESCRIPTORS = "descriptors"
    THREADS = "threads"

    @property
    def is_bytes(self) -> bool:
        return self not in (Resource.EVENTS, Resource.STREAMS, Resource.GRAPHS, *HANDLES)


HANDLES = (Resource.DESCRIPTORS, Resource.THREADS)
"""These are the operating system's, and the other resources are CUDA's."""


class Gauge(NamedTuple):
    resource: Resource
    device: str = ""
