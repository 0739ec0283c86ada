"""The evidence that examining the heap gives. It is plain data, and holds none of the script's objects."""

from __future__ import annotations

import enum
import itertools
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from leakloop.memory.gauges import HANDLES, Gauge, Resource
from leakloop.memory.site import Frame, Site

# Releases have had these three here.
from leakloop.watch.facts.peaks import Peak, PeakTensor, Role  # noqa: F401  # isort: skip

CAUSES: dict[str, dict[str, str]] = json.loads((Path(__file__).parents[2] / "causes.json").read_bytes())


class Cause(enum.Enum):
    """Each value is a row of causes.json, which the C++ programs read too."""

    GRAPHS = "graphs"
    GRAPHS_IN_GRADIENT = "graphs_in_gradient"
    TENSORS = "tensors"
    VIEWS = "views"
    CACHE = "cache"
    HOOKS = "hooks"
    EXCEPTIONS = "exceptions"
    ENLARGED = "enlarged"
    SPARSE_GRADIENT = "sparse_gradient"
    CYCLE = "cycle"
    CYCLE_THROUGH_GRAD = "cycle_through_grad"
    CYCLE_THROUGH_CTX = "cycle_through_ctx"
    CYCLE_THROUGH_EXCEPTION = "cycle_through_exception"
    CYCLE_THROUGH_HOOK = "cycle_through_hook"
    CYCLE_THROUGH_SAVED = "cycle_through_saved"
    CYCLE_THROUGH_FUNCTION = "cycle_through_function"
    CYCLE_THROUGH_CLASS = "cycle_through_class"
    GARBAGE = "garbage"
    HELD_BY_CPP = "held_by_cpp"
    UNSEEN = "unseen"
    UNREADABLE = "unreadable"
    PYTHON_OBJECTS = "python_objects"
    NATIVE = "native"
    PROCESSES = "processes"
    IN_CHILDREN = "in_children"
    SHARED_TENSORS = "shared_tensors"
    DESCRIPTORS = "descriptors"
    THREADS = "threads"
    CUDA_DEVICE_MEMORY = "cuda_device_memory"
    CUDA_PINNED_MEMORY = "cuda_pinned_memory"
    CUDA_EVENTS = "cuda_events"
    CUDA_STREAMS = "cuda_streams"
    CUDA_GRAPHS = "cuda_graphs"
    CUDA_PRIVATE_POOLS = "cuda_private_pools"

    @staticmethod
    def of(resource: Resource) -> Cause:
        return Cause[resource.name if resource in HANDLES else f"CUDA_{resource.name}"]

    @property
    def wording(self) -> str:
        return str(CAUSES[self.value].get("wording") or CAUSES[self.value]["stored"])

    @property
    def advice(self) -> str | None:
        """The usual fix. It may have a field `place`."""
        return CAUSES[self.value].get("advice")


class Found(enum.Enum):
    """Where the memory that rises was found."""

    HELD = enum.auto()
    """Something holds it, or nothing could be found."""
    GARBAGE = enum.auto()
    """Python's collector would free it."""
    ALLOWED = enum.auto()
    """Only what the user has allowed to grow holds it."""
    TEMPORARIES = enum.auto()
    """Nothing old survives, and only the loop's temporaries become larger."""


class Kept(NamedTuple):
    what: str
    bytes: int
    shown_bytes: int
    """If less than `bytes`, a view pins a larger base."""
    made: Site | None


@dataclass
class GraphUsage:
    """What has become of some graphs since they were examined."""

    followed: int = 0
    dropped: int = 0
    is_differentiated: bool = False


@dataclass
class Finding:
    cause: Cause = Cause.UNSEEN
    found: Found = Found.HELD
    holder: str | None = None
    place: str = ""
    """The holder as the user would write it, as far as the first container or graph."""
    route: tuple[tuple[str, Any], ...] = ()
    """The kinds and keys of the links from the holder to where the growth begins."""
    is_cycle: bool = False
    closing_library: str | None = None
    """The package whose objects alone make up the cycle."""
    is_chained: bool = False
    """Each iteration's graph holds the one before, so that no bound on a container bounds the memory."""
    has_room: bool = False
    """A bounded container on the way was not full, at this examination or at the one before."""
    is_bounded_by_hand: bool = False
    """The source takes old entries out of the container."""
    is_read_back: bool = False
    """The code that stores the entries also reads them, and a backward pass may go through them."""
    entry_fate: GraphUsage | None = None
    """Of the entries that were added while lines were traced, if any were."""
    is_private: bool = False
    """The container that grows is a library's own business, and not the user's to change."""
    last_key: str | None = None
    """The last name on the way from the container to the memory."""
    is_shared: bool = False
    """Its tensors are in shared memory, as those from a `DataLoader`'s workers are."""
    named_from: int = 0
    """The steps of the route before this one are only the plumbing of a hook."""
    is_unused: bool = False
    """Its graphs still have all their saved tensors, and the job has retained no graph: no backward pass ran there."""
    resettable: str | None = None
    """An object on the way that has a `reset` method, as a metric does."""
    fate: GraphUsage = field(default_factory=GraphUsage)
    chain: list[str] = field(default_factory=list)
    kept: list[Kept] = field(default_factory=list)
    kept_bytes: int = 0
    """Of all the survivors that it holds."""
    made: Site | None = None
    keeper: Site | None = None
    rate: float | None = None
    """Bytes an iteration that outlived theirs."""
    sizes: dict[Any, int] = field(default_factory=dict)
    """Of the tensors that are carried over, by where they are held."""
    iteration: int = 0
    others: list[Finding] = field(default_factory=list)
    """The further holders that grow."""
    gauge: Gauge | None = None
    stack: list[Frame] = field(default_factory=list)
    """These two are of a resource, and of the native call that takes it."""

    def names(self) -> list[str]:
        """Of the holder and its attributes, as far as the first list."""
        route = itertools.takewhile(
            lambda step: step[0] != "item" or isinstance(step[1], str), self.route[self.named_from :]
        )
        return [key for kind, key in route if kind != "item" and isinstance(key, str)]


@dataclass
class GrowthWithinRun:
    """Memory that has piled up within one run of a loop, or within one tooth of a sawtooth."""

    finding: Finding
    run: int
    caller: Site | None = None
    """The line that has called the function that the loop is in."""
    nodes_per_iteration: float = 0
    """This and the rest are set once the run has ended, if the pile was still rising then."""
    bytes_per_iteration: float = 0
    bytes: int = 0
    iterations: int = 0


class Choice(NamedTuple):
    """An edit that was tried, and that the user must weigh."""

    change: str
    cost: str
    patch: str


class TriedFix(NamedTuple):
    change: str
    """What worked; or, without a patch, why nothing did."""
    patch: str | None = None
    choices: tuple[Choice, ...] = ()


Fate, Pile = GraphUsage, GrowthWithinRun
"""Releases have had these names."""
