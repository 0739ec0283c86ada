"""What is known of each loop, and which of them the verdict is about."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Union

from leakloop.memory.gauges import HANDLES, Gauge, Resource
from leakloop.memory.site import Site
from leakloop.watch.facts.allowance import Allowance
from leakloop.watch.facts.finding import Finding, GraphUsage, GrowthWithinRun
from leakloop.watch.facts.series import MIN_SAMPLES, Trend, judge, judge_resident, late_rise

MIN_HANDLES = 6
"""A smaller rise in threads or descriptors is what starting a few services takes."""

Figure = Union[str, Gauge]
"""A field of a sample, or one of its gauges."""


class Work(enum.IntEnum):
    """The more a loop does of this, the likelier it is the training loop."""

    TENSORS = 0
    FORWARD = 1
    BACKWARD = 2
    STEP = 3


class Sample(NamedTuple):
    iteration: int
    run: int
    time: int
    mark: int
    bytes: int
    nodes: int
    blocks: int
    borrowed: int
    peak: int
    hooks: int = 0
    host: int = 0
    """The process's resident bytes, less those of its tensors."""
    heap: int = 0
    """The bytes of its heap that are in use, less those of its tensors; or zero, where that cannot be read."""
    children: int = 0
    """The bytes that its child processes do not share with any other."""
    spare: int = 0
    """The freed bytes that `malloc` keeps for reuse, as far as the tensors' peak makes that natural."""
    on_devices: int = 0
    """The part of `bytes` that is on accelerators."""
    reserved: int = 0
    """What their allocators have taken from the driver."""
    clock: float = 0
    """Seconds since the watching began."""
    gauges: Mapping[Gauge, int] = {}
    watching: float = 0
    """The seconds that leakloop itself has taken so far."""

    def value(self, figure: Figure) -> int:
        return self.gauges.get(figure, 0) if isinstance(figure, Gauge) else int(getattr(self, figure))


@dataclass(eq=False)
class Loop:
    site: Site
    parent: Loop | None = None
    work: Work = Work.TENSORS
    """In its own body, rather than in an inner loop."""
    nested_work: Work = Work.TENSORS
    calls_grad: bool = False
    """Whether `autograd.grad` has been called in it."""
    fates: list[GraphUsage] = field(default_factory=list)
    """Of the graphs that some of its runs have left behind."""
    iterations: int = 0
    runs: int = 0
    allocations: int = 0
    peak: int = 0
    stride: int = 1
    """Only every so many iterations are sampled, once that has become costly."""
    sampling: Allowance = field(default_factory=lambda: Allowance(seconds=0.25, share=0.004))
    samples: list[Sample] = field(default_factory=list)
    finding: Finding | None = None
    """Who holds the tensors that rise."""
    host_finding: Finding | None = None
    resource_finding: Finding | None = None
    """Who takes the first of `rising_resources`."""
    piles: list[GrowthWithinRun] = field(default_factory=list)
    examined_at: int = 0
    is_settled: bool = False
    """Whether the finding has been confirmed, and examining again would cost too much."""
    last_counted: tuple[Sample, dict[str, Trend]] | None = None
    """Once the census has stopped, this has its last sample, and the trends that it had measured."""
    thorough_at: int = 0
    peak_at: int = 0
    threads: set[int] = field(default_factory=set)
    """The first two that have run it."""
    _trends: dict[Figure, tuple[int, Trend]] = field(default_factory=dict)

    @property
    def is_decided(self) -> bool:
        return len(self.samples) >= MIN_SAMPLES

    @property
    def pile(self) -> GrowthWithinRun | None:
        return self.piles[-1] if self.piles else None

    @property
    def feeds_backward(self) -> bool:
        """Whether any graph that it has made is differentiated, in it or afterwards."""
        return max(self.work, self.nested_work) >= Work.BACKWARD or any(each.is_differentiated for each in self.fates)

    @property
    def is_concurrent(self) -> bool:
        return len(self.threads) > 1

    def ancestors(self) -> list[Loop]:
        return [] if self.parent is None else [self.parent, *self.parent.ancestors()]

    def values(self, figure: Figure) -> list[int]:
        return [sample.value(figure) for sample in self.samples]

    def trend(self, figure: Figure) -> Trend:
        """With its rate and period in iterations."""
        if not self.is_decided:
            return Trend()
        if self.last_counted and isinstance(figure, str) and figure in self.last_counted[1]:
            return self.last_counted[1][figure]
        if self._trends.get(figure, (-1,))[0] != self.samples[-1].iteration:
            found = judge(self._until_exhausted(figure))
            period = found.period * self.stride if found.period > 1 else 1
            self._trends[figure] = (
                self.samples[-1].iteration,
                found._replace(rate=found.rate / self.stride, period=period),
            )
        return self._trends[figure][1]

    def _until_exhausted(self, figure: Figure) -> list[int]:
        """A leak of device memory whose calls fail unnoticed is level from then on, so only its rise is judged."""
        values = self.values(figure)
        if not isinstance(figure, Gauge) or figure.resource is not Resource.DEVICE_MEMORY or not self.is_exhausted:
            return values
        rise = values[: values.index(values[-1]) + 1]
        return rise if len(rise) >= MIN_SAMPLES and values[-1] == max(values) else values

    @property
    def is_exhausted(self) -> bool:
        """Whether `cudaMalloc` has begun to fail, while the loop held more than at its start."""
        first, last = self.samples[0], self.samples[-1]
        held = (each for each in last.gauges if each.resource is Resource.DEVICE_MEMORY)
        has_failed = last.value(Gauge(Resource.FAILURES)) > first.value(Gauge(Resource.FAILURES))
        return has_failed and any(last.value(each) > first.value(each) for each in held)

    def rising(self) -> list[Figure]:
        """Of the figures of tensors. Blocks show growth even where bytes vary too much."""
        totals: list[Figure] = ["bytes", "nodes", "blocks", "borrowed", "hooks"]
        return [figure for figure in totals if self.trend(figure).rate > 0] + [*self.rising_gauges(Resource.TENSORS)]

    def rising_gauges(self, *resources: Resource) -> list[Gauge]:
        """Bytes come before counts, and the steepest first."""
        gauges = [each for each in (self.samples[-1].gauges if self.samples else ()) if each.resource in resources]
        gauges = [each for each in gauges if each.resource not in HANDLES or self._rise(each) >= MIN_HANDLES]
        rising = [each for each in gauges if self.trend(each).rate > 0]
        return sorted(rising, key=lambda each: (each.resource.is_bytes, self.trend(each).rate), reverse=True)

    def _rise(self, figure: Figure) -> int:
        return self.samples[-1].value(figure) - self.samples[0].value(figure)

    def rising_resources(self) -> list[Gauge]:
        return self.rising_gauges(*set(Resource) - {Resource.TENSORS, Resource.BLOCKS, Resource.FAILURES})

    def host_rate(self, figure: str) -> float:
        """The bytes an iteration by which `host` or `children` grows, or zero."""
        iterations = [sample.iteration for sample in self.samples]
        rate = judge_resident(iterations, self.values(figure))
        if figure != "host":
            return rate
        in_use = [sample.host - sample.spare for sample in self.samples]
        is_spare = rate > 0 and 2 * late_rise(in_use) < late_rise(self.values("host"))
        return judge_resident(iterations, self.values("heap")) or (0 if is_spare else rate)

    def last_run(self) -> list[Sample]:
        return [sample for sample in self.samples if sample.run == self.samples[-1].run]

    def size_trend(self) -> Trend:
        """Borrowed bytes count only where PyTorch's own stay level. A fall on one device hides no rise on another."""
        total = self.trend("borrowed" if set(self.rising()) - {"nodes", "hooks"} == {"borrowed"} else "bytes")
        return max([total, *map(self.trend, self.rising_gauges(Resource.TENSORS))], key=lambda trend: trend.rate)

    def grows_by_itself(self) -> bool:
        """Whether it grows in each of its own iterations, rather than between its runs."""
        pairs = [(a, b) for a, b in zip(self.samples[1:], self.samples[2:]) if a.run == b.run]
        for figure in [*self.rising(), *self.rising_resources()]:
            rise = sum(b.value(figure) - a.value(figure) for a, b in pairs) / max(len(pairs), 1) / self.stride
            if 0.5 <= rise / self.trend(figure).rate <= 2:
                return True
        return False


def _explaining(inner: Loop) -> Loop:
    """Of a loop and those around it, the one whose iterations explain the memory best."""
    decided = [loop for loop in inner.ancestors() if loop.is_decided]
    growing = [loop for loop in decided if loop.rising() or loop.rising_resources()]
    if growing and not inner.grows_by_itself():
        return growing[0]
    if decided and not growing and (inner.rising() or inner.rising_resources() or not inner.is_decided):
        return decided[0]
    return inner


def _comes_after(loop: Loop, others: list[Loop]) -> bool:
    """Whether it has run once, after those and outside the loops around them."""
    around = {each for other in others for each in [other, *other.ancestors()]}
    is_apart = loop.runs == 1 and loop.is_decided and around.isdisjoint([loop, *loop.ancestors()])
    return is_apart and all(each.samples[-1].time < loop.samples[0].time for each in others if each.samples)


def choose(loops: Iterable[Loop]) -> Loop | None:
    """The training loop; or another that piles up graphs, or that runs a model after the training and grows."""
    busy = [loop for loop in loops if loop.allocations or loop.work or loop.rising_resources()]
    # A pass that a library's loop would have made may be a single one, such as a warm-up.
    busy = [loop for loop in busy if loop.runs > 0 or loop.iterations > 1] or busy
    if not busy:
        return None
    most = max(loop.work for loop in busy)
    main = [loop for loop in busy if loop.work == most]
    main = [loop for loop in main if not any(outer in main and outer.is_decided for outer in loop.ancestors())]
    main.sort(key=lambda loop: (loop.is_decided, loop.allocations), reverse=True)
    # Without a model to go by, a loop that only builds a data set must not be taken for a leak.
    candidates = [_explaining(loop) for loop in (main if most > Work.TENSORS else main[:1])]
    others = [loop for loop in busy if Work.TENSORS < loop.work < most and not set(loop.ancestors()) & set(main)]
    suspects = [loop for loop in candidates if loop.rising() or loop.rising_resources()]
    suspects += [loop for loop in map(_explaining, others) if "nodes" in loop.rising()]
    later = [loop for loop in busy if loop.work < most and _comes_after(loop, main)]
    suspects += [loop for loop in later if "nodes" in loop.rising() or (loop.work and loop.rising())]
    return (suspects or candidates)[0]
