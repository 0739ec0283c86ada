"""Joins the three stages for one process: it measures, gathers evidence, and has that classified."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import traceback
from collections.abc import Callable, Iterable

from leakloop import fake_gpu
from leakloop.memory.counters import counter
from leakloop.memory.devices import free_bytes
from leakloop.memory.gauges import Gauge, Resource
from leakloop.memory.resources import resources
from leakloop.memory.signals import PACKAGE
from leakloop.memory.site import Site
from leakloop.watch.evidence.examining import Examiner
from leakloop.watch.evidence.peak import PeakRecorder
from leakloop.watch.evidence.reading import read_source
from leakloop.watch.facts import forks, source
from leakloop.watch.facts.loops import Loop
from leakloop.watch.facts.peaks import Role
from leakloop.watch.measure import iterations
from leakloop.watch.measure.session import Session
from leakloop.watch.measure.shield import Shield
from leakloop.watch.verdict import outlook
from leakloop.watch.verdict.classify import DeviceUse, Evidence, Outcome, classify

_open: list[Watcher] = []
"""The innermost is last. There are two where a job that is watched calls `assert_steady`."""


def is_out_of_memory(error: BaseException) -> bool:
    told = str(error).lower()
    is_pytorchs = isinstance(error, RuntimeError) and ("out of memory" in told or "can't allocate memory" in told)
    return is_pytorchs or isinstance(error, MemoryError)


def _with_source_read(loop: Loop, retains_graphs: bool) -> Loop:
    """It is a copy, because what the text suggests must not keep a later trace from finding out."""
    finding, host_finding, piles = copy.deepcopy((loop.finding, loop.host_finding, loop.piles))
    result = dataclasses.replace(loop, finding=finding, host_finding=host_finding, piles=piles)
    for each in filter(None, [finding, host_finding, *(pile.finding for pile in piles)]):
        each.is_unused &= not retains_graphs
        read_source(each, result)
    return result


def _device_uses(gauges: dict[Gauge, int]) -> list[DeviceUse]:
    return [
        DeviceUse(
            each.name,
            each.figures.allocated,
            each.figures.reserved,
            each.peak,
            free_bytes(each),
            each.allocated_peak,
            each.reserved_peak,
            gauges.get(Gauge(Resource.DEVICE_MEMORY, each.name), 0),
        )
        for each in counter().devices.in_use.values()
    ]


class Watcher:
    def __init__(
        self,
        only: Site | None = None,
        allowed: Iterable[str] = (),
        extra: dict[str, object] | None = None,
        measures_host: bool = True,
        after_sample: Callable[[Watcher, Loop], None] = lambda watcher, loop: None,
    ) -> None:
        """`extra` has further variables from which holders are sought."""
        self.shield = Shield(on_failure=lambda: self._examiner.stop_tracing())
        self.session = Session(self, self.shield, only, measures_host)
        self._examiner: Examiner = Examiner(self.session, {name.split(".")[-1] for name in allowed}, extra or {})
        self._peak = PeakRecorder(extra or {}, self.session.beats)
        self._on_allocation = self.shield(self._hear_allocation, otherwise=-1)
        self._after_sample = after_sample
        self._undo = contextlib.ExitStack()

    def __enter__(self) -> Watcher:
        self._undo.enter_context(self.session)
        self._undo.callback(self._examiner.stop_tracing)
        _open.append(self)
        counter().listen(self._on_allocation)
        return self

    def __exit__(self, *_: object) -> None:
        _open.remove(self)
        counter().listen(_open[-1]._on_allocation if _open else None)
        self._undo.close()

    @property
    def is_tracing(self) -> bool:
        return self._examiner.is_tracing

    def pause_after_fork(self) -> None:
        self._examiner.stop_tracing()
        self.shield.is_off = True

    def follow_fork(self) -> None:
        """Watches the forked process as a job of its own."""
        self.shield.is_off = self.shield.failure is not None
        self.session.start_over()
        self._peak = PeakRecorder({}, self.session.beats)
        counter().listen(self._on_allocation)

    def _hear_allocation(self, is_peak: bool) -> int:
        iterations.catch_up()
        self.session.beats.wake()
        if is_peak:
            self.session.note_peak()
        return self._peak.on_allocation(is_peak)

    def before_sample(self) -> None:
        self._examiner.before_sample()

    def on_sample(self, loop: Loop) -> None:
        self._examiner.on_sample(loop)
        # The peak of a loop that leaks moves in every iteration.
        if len(loop.samples) <= 3 or (loop.iterations & (loop.iterations - 1) == 0 and not loop.is_settled):
            self._peak.look(loop.samples[-1].bytes)
        self._after_sample(self, loop)

    def on_leave(self, loop: Loop) -> None:
        self._examiner.on_leave(loop)
        if loop.runs <= 2:
            self._peak.look(self.session.live_bytes(), is_last_chance=loop.parent is None and loop.runs == 1)

    def before_backward(self, roots: object) -> None:
        self._examiner.before_backward()
        self._peak.before_backward(roots)
        if not counter().has_blocks():
            self._peak.look(self.session.live_bytes())

    def before_stopping(self) -> None:
        """Call this before the job is stopped within its loops, which then cannot say that they are left."""
        self.session.leave_all()
        loop = self.session.chosen()
        if loop is not None and loop.runs == 0 and loop.rising():
            self._examiner.stop_tracing()
            self._examiner.examine(loop)

    def outcome_so_far(self) -> Outcome:
        """This changes nothing of what is still to be found."""
        return classify(self._evidence())

    def outcome(self, ending: BaseException | None = None) -> Outcome:
        """Gathers what is still missing. `ending` is what the script has raised."""
        result = self.shield(self._last_outcome)(ending)
        return result or Outcome(message=self.shield.failure or "this process was not watched")

    def _last_outcome(self, ending: BaseException | None) -> Outcome:
        self._examiner.stop_tracing()
        chosen = self.session.chosen()
        if chosen is not None and chosen.rising():
            # A library's loop ends unannounced, so its last examination may be old, or lack the lines.
            if chosen.finding is None or (chosen.runs == 0 and chosen.finding.made is None):
                self._examiner.examine(chosen, has_ended=True)
        if chosen is not None and chosen.rising_resources() and chosen.resource_finding is None:
            self._examiner.examine_resources(chosen)
        has_run_out = ending is not None and is_out_of_memory(ending)
        if ending is not None and has_run_out:
            places = [
                each
                for each in traceback.walk_tb(ending.__traceback__)
                if not each[0].f_code.co_filename.startswith(PACKAGE)
            ]
            users = [(frame, line) for frame, line in places if source.is_user_file(frame.f_code.co_filename)]
            site = Site(users[-1][0].f_code.co_filename, users[-1][1]) if users else None
            self._peak.on_out_of_memory([frame for frame, _ in places], site)
        else:
            self._peak.look(self.session.live_bytes(), is_last_chance=True)
        self.session.live_bytes()  # The counter's last peak is credited by reading it.
        return classify(dataclasses.replace(self._evidence(), has_run_out=has_run_out))

    def _evidence(self) -> Evidence:
        session, peak, devices = self.session, self._peak.peak(), counter().devices
        loops = {loop: _with_source_read(loop, session.retains_graphs) for loop in list(session.loops.values())}
        chosen = session.chosen()
        if session.collector.spared and peak.is_exact and not peak.device:
            peak.parts[Role.OTHER] += max(session.peak + peak.borrowed - sum(peak.parts.values()), 0)
        return Evidence(
            list(loops.values()),
            chosen and loops[chosen],
            peak.bytes if peak.device else session.peak + peak.borrowed + devices.at_start.live,
            peak,
            has_differentiated=session.has_differentiated,
            has_host=session.host.is_on,
            free_host_bytes=outlook.free_host_bytes() if session.host.is_on else None,
            max_descriptors=outlook.max_descriptors(),
            devices=_device_uses(session.gauges()),
            has_resources=bool(devices.in_use) and resources().is_counted,
            refused=list(fake.refusals) if (fake := fake_gpu.loaded()) else [],
            uncounted=sorted(devices.uncounted),
        )


def _pause_all() -> None:
    for each in _open:
        each.pause_after_fork()


forks.in_each_child(_pause_all)
