"""The third stage: the verdict on a whole run, as a pure function of the evidence."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from leakloop.memory.gauges import HANDLES, Resource
from leakloop.memory.site import Site
from leakloop.watch.facts.finding import Cause, Finding, Found, GrowthWithinRun, TriedFix
from leakloop.watch.facts.loops import Loop
from leakloop.watch.facts.peaks import Peak
from leakloop.watch.facts.series import MIN_SAMPLES


class DeviceUse(NamedTuple):
    """Of one accelerator."""

    name: str
    allocated_bytes: int
    reserved_bytes: int
    peak_bytes: int
    free_bytes: int | None
    peak_allocated_bytes: int = 0
    peak_reserved_bytes: int = 0
    outside_bytes: int = 0
    """What has been taken from it outside PyTorch's allocator."""


@dataclass
class Evidence:
    loops: list[Loop]
    chosen: Loop | None
    """The training loop, or the one that explains its memory."""
    peak_bytes: int = 0
    peak: Peak = field(default_factory=Peak)
    has_run_out: bool = False
    has_differentiated: bool = False
    has_host: bool = False
    """Whether the memory of the process and of its children was measured."""
    free_host_bytes: int | None = None
    max_descriptors: int | None = None
    devices: list[DeviceUse] = field(default_factory=list)
    uncounted: list[str] = field(default_factory=list)
    """The kinds of device that are in use, and whose memory cannot be read."""
    has_resources: bool = False
    """Whether what is taken from CUDA besides tensors was counted."""
    refused: list[str] = field(default_factory=list)
    """The calls that a fake GPU could not answer."""


class Kind(enum.Enum):
    UNBOUNDED = "unbounded"
    """It rises without end."""
    FILLING = "filling"
    """A bounded container is not yet full."""
    COLLECTABLE = "collectable"
    """It is garbage that waits for Python's collector."""
    RELEASED = "released"
    """Graphs pile up through each run of a loop, and are then dropped unused."""


@dataclass
class Outcome:
    verdict: str = "undecided"
    message: str = ""
    loop: Loop | None = None
    finding: Finding | None = None
    """Of growth; or, for steady memory, the holder of its pattern."""
    kind: Kind | None = None
    """It is set if, and only if, something grows."""
    memory: str | None = None
    """What grows: tensors, host, children, threads, descriptors, or one of CUDA's resources."""
    device: str | None = None
    """The device on which it grows, if an accelerator is in use."""
    count_per_iteration: float = 0
    """Of a resource that has no bytes."""
    pattern: str | None = None
    """Of steady memory that might be taken for a leak."""
    bytes_per_iteration: float = 0
    nodes_per_iteration: float = 0
    released_bytes: int = 0
    caller: Site | None = None
    """The line that has called the loop's function for the run whose graphs are released."""
    period: int = 1
    live_bytes: int = 0
    borrowed_bytes: int = 0
    """The part of `live_bytes` that no allocator of PyTorch's has counted."""
    evidence: Evidence = field(default_factory=lambda: Evidence([], None))
    error: dict[str, Any] | None = None
    tried_fix: TriedFix | None = None


def _kind_of(finding: Finding) -> Kind:
    if finding.found is Found.GARBAGE:
        return Kind.COLLECTABLE
    is_bounded = finding.has_room or (finding.is_bounded_by_hand and not finding.is_chained)
    return Kind.FILLING if is_bounded else Kind.UNBOUNDED


def _tensors_grow(loop: Loop) -> Outcome | None:
    finding = loop.finding or Finding()
    if not loop.rising() or finding.found in (Found.ALLOWED, Found.TEMPORARIES):
        return None
    size = loop.size_trend()
    result = Outcome("grows", loop=loop, finding=finding, kind=_kind_of(finding), memory="tensors")
    result.bytes_per_iteration = size.rate if size.exact or finding.rate is None else finding.rate
    result.nodes_per_iteration = loop.trend("nodes").rate
    result.period = max(loop.trend(figure).period for figure in loop.rising())
    result.device = next((each.device for each in loop.rising_gauges(Resource.TENSORS)), None)
    return result


def _resource_grows(loop: Loop) -> Outcome | None:
    finding, rising = loop.resource_finding, loop.rising_resources()
    # Tensors that may grow can be in pinned memory or in a private pool.
    if loop.finding is not None and loop.finding.found is Found.ALLOWED:
        rising = [each for each in rising if each.resource not in (Resource.PINNED_MEMORY, Resource.PRIVATE_POOLS)]
    # Each child process takes descriptors and threads too.
    rising = [each for each in rising if each.resource not in HANDLES or loop.host_rate("children") == 0]
    if not rising or (finding is not None and finding.found is Found.ALLOWED):
        return None
    gauge, trend = rising[0], loop.trend(rising[0])
    if gauge.resource is Resource.DESCRIPTORS and loop.finding is not None and loop.finding.is_shared:
        finding = replace(loop.finding, cause=Cause.SHARED_TENSORS)
    elif finding is None or finding.gauge != gauge:
        finding = Finding(Cause.of(gauge.resource))
    result = Outcome("grows", loop=loop, finding=finding, kind=_kind_of(finding), memory=gauge.resource.value)
    result.device, result.period = gauge.device or None, trend.period
    result.bytes_per_iteration = trend.rate * gauge.resource.is_bytes
    if finding.cause is Cause.SHARED_TENSORS:
        result.bytes_per_iteration = (_tensors_grow(loop) or result).bytes_per_iteration
    result.count_per_iteration = trend.rate * (not gauge.resource.is_bytes)
    return result


def _handles_explain_tensors(loop: Loop) -> bool:
    """A thread holds its own tensors, and a tensor in shared memory holds a descriptor, which runs out first."""
    finding, rising = loop.finding or Finding(), [each.resource for each in loop.rising_gauges(*HANDLES)]
    is_in_threads = Resource.THREADS in rising and (finding.holder is None or finding.is_private)
    return is_in_threads or (Resource.DESCRIPTORS in rising and finding.is_shared)


def _is_wasted(pile: GrowthWithinRun) -> bool:
    fate = pile.finding.fate
    return pile.nodes_per_iteration > 0 and fate.dropped == fate.followed > 0 and not fate.is_differentiated


def _graphs_are_released(loops: list[Loop]) -> Outcome | None:
    wasted = [(loop, pile) for loop in loops for pile in loop.piles if _is_wasted(pile)]
    if not wasted:
        return None
    loop, pile = max(wasted, key=lambda entry: (entry[1].bytes, entry[1].nodes_per_iteration * entry[1].iterations))
    result = Outcome("grows", loop=loop, finding=pile.finding, kind=Kind.RELEASED, memory="tensors")
    result.bytes_per_iteration, result.nodes_per_iteration = pile.bytes_per_iteration, pile.nodes_per_iteration
    result.released_bytes, result.caller = pile.bytes, pile.caller
    return result


def _host_grows(loop: Loop) -> Outcome | None:
    memory = max(("host", "children"), key=loop.host_rate)
    # Tensors that may grow bring Python objects with them, and borrowed ones their very memory.
    is_allowed = loop.finding is not None and loop.finding.found is Found.ALLOWED
    finding = loop.host_finding
    if loop.host_rate(memory) == 0 or is_allowed or (finding is not None and finding.found is Found.ALLOWED):
        return None
    if finding is None or (finding.cause in (Cause.PROCESSES, Cause.IN_CHILDREN)) != (memory == "children"):
        finding = Finding(Cause.IN_CHILDREN if memory == "children" else Cause.UNSEEN)
    result = Outcome("grows", loop=loop, finding=finding, kind=_kind_of(finding), memory=memory)
    result.bytes_per_iteration = round(loop.host_rate(memory))
    return result


def _steady(loop: Loop, loops: list[Loop]) -> Outcome:
    result = Outcome("steady", loop=loop)
    if loop.rising() and loop.finding is not None:
        is_allowed = loop.finding.found is Found.ALLOWED
        result.pattern, result.finding = ("allowed growth", loop.finding) if is_allowed else ("rising peak", None)
        return result
    trends = [loop.trend("bytes"), loop.trend("nodes")]
    result.period = max(trend.period for trend in trends)
    result.pattern = next((trend.shape for trend in trends if trend.shape not in ("flat", "noisy")), None)
    if result.pattern is None and loop.trend("peak").rate > 0:
        result.pattern = "rising peak"
    if result.pattern == "sawtooth":
        piles = (pile.finding for each in [loop, *loops] for pile in each.piles)
        result.finding = next(piles, loop.finding if loop.finding and loop.finding.holder else None)
    return result


def _in_doubt(loop: Loop, evidence: Evidence) -> Outcome | None:
    if evidence.uncounted:
        doubt = f"the memory of {' and '.join(evidence.uncounted)} cannot be read"
    elif loop.is_exhausted:
        doubt = "`cudaMalloc` has used up the device within a few iterations"
    elif evidence.refused:
        doubt = f"the fake GPU cannot answer {evidence.refused[0]}"
    else:
        return None
    return Outcome(message=f"{doubt}, and the rest is steady", loop=loop)


def classify(evidence: Evidence) -> Outcome:
    loop = evidence.chosen
    if loop is None:
        result = Outcome(message="no loop that makes tensors has run; name one with --loop FILE:LINE")
    elif not loop.is_decided:
        message = f"a verdict needs {MIN_SAMPLES} iterations, and the loop finished {loop.iterations}"
        result = _graphs_are_released(evidence.loops) or Outcome(message=message, loop=loop)
    else:
        growth = _resource_grows(loop) if _handles_explain_tensors(loop) else None
        growth = growth or _tensors_grow(loop) or _resource_grows(loop) or _graphs_are_released(evidence.loops)
        result = growth or _host_grows(loop) or _in_doubt(loop, evidence) or _steady(loop, evidence.loops)
    if result.loop is not None and result.loop.samples:
        result.borrowed_bytes = result.loop.samples[-1].borrowed
        own = max(result.loop.values("bytes")[-result.loop.trend("bytes").period :])
        result.live_bytes = own + result.borrowed_bytes
    result.evidence = evidence
    return result
