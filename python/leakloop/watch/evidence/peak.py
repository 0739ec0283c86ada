"""Gathers what the peak is made of.

The allocator calls in at each new peak, when there is time only for the stack and for the variables that are tensors.
What lasts longer, such as parameters and optimizer state, is named afterwards. All is kept by the keys of `labels`."""

from __future__ import annotations

import collections
import contextlib
import sys
import threading
import types
from collections.abc import Iterator
from typing import NamedTuple

import torch

from leakloop.memory.census import PLAIN_TENSORS
from leakloop.memory.counters import PeakBlocks, Phase, counter
from leakloop.memory.links import Link
from leakloop.memory.site import Site
from leakloop.memory.wording import word_path
from leakloop.watch.evidence import labels
from leakloop.watch.evidence.labels import MAX_OBJECTS, Label
from leakloop.watch.evidence.origins import Origin, Origins
from leakloop.watch.facts import liveness
from leakloop.watch.facts.allowance import Allowance
from leakloop.watch.facts.peaks import Activity, Peak, PeakTensor, Role
from leakloop.watch.facts.source import is_user_file
from leakloop.watch.measure import roots
from leakloop.watch.measure.beats import TrainingEventHooks
from leakloop.watch.measure.shield import tolerating

GRAPHS_TO_WALK = 3
ROLE_BY_PHASE = {
    Phase.OTHER: Role.OTHER,
    Phase.FORWARD: Role.ACTIVATION,
    Phase.BACKWARD: Role.GRADIENT,
    Phase.OPTIMIZER: Role.OPTIMIZER_TEMPORARY,
    Phase.WORKSPACE: Role.WORKSPACE,
}


class Variable(NamedTuple):
    name: str
    code: types.CodeType
    offset: int
    is_only_owner: bool = True

    def is_dead(self) -> bool:
        return self.is_only_owner and not liveness.is_read_again(self.code, self.offset, self.name)


class Moment:
    """What is noted at the peak itself."""

    def __init__(self, site: Site | None, beats: TrainingEventHooks) -> None:
        self.site = site
        self.mark = counter().mark()
        self.activity, self.records_graph = beats.activity, torch.is_grad_enabled()
        self.evaluation_began, self.forward_began = beats.evaluation_began, beats.forward_began
        self.variables: dict[int, list[Variable]] = {}
        self.containers: dict[str, Variable] = {}
        self.labels: dict[int, Label] = {}
        self.is_named = False


def _newest(older: dict[int, Label], newer: dict[int, Label]) -> dict[int, Label]:
    return {**dict(list(older.items())[-MAX_OBJECTS:]), **newer}


class PeakRecorder:
    def __init__(self, extra: dict[str, object], beats: TrainingEventHooks) -> None:
        self._extra = [Link("variable", name, value) for name, value in extra.items()]
        self._beats = beats
        self._moment = Moment(None, beats)
        self._stacks = Origins()
        self._origins: dict[Origin, int] = {}
        self._named: dict[int, Label] = {}
        """What the peak had and has gone since keeps the name that it had."""
        self._glimpsed: dict[int, Label] = {}
        """These were seen in a graph or in a library's variables. They give a layout, but no holder."""
        self._borrowed: dict[int, Label] = {}
        self._models: dict[tuple[int, str], str] = {}
        self._thread = threading.get_ident()
        self._fullest = -1
        self._graphs_walked = 0
        self._allowance = Allowance(seconds=0.3, share=0.005)

    def on_allocation(self, is_peak: bool) -> int:
        # Autograd's own thread may call this, on behalf of the one that waits for its backward pass.
        waiting = None if threading.get_ident() == self._thread else sys._current_frames().get(self._thread)
        origin = Origin()
        with tolerating():  # The allocation must succeed, whatever is there.
            origin = self._stacks.of(waiting, is_peak)
        if is_peak:
            self._moment = Moment(origin.site, self._beats)
            if self._allowance.affords():
                with self._timed():
                    self._note_variables(list(roots.running_frames(waiting))[::-1])
                roots.drop_snapshots(waiting)
        return self._origins.setdefault(origin, len(self._origins))

    def before_backward(self, outputs: object) -> None:
        """The peak is often in a backward pass, which frees what it was made of."""
        if counter().has_blocks() and self._graphs_walked < GRAPHS_TO_WALK and self._allowance.affords():
            self._graphs_walked += 1
            with self._timed():
                graph = labels.reach_from([Link("variable", "the loss", outputs)])
                self._glimpsed = _newest(self._glimpsed, labels.labels_in(graph))

    def look(self, live_bytes: int, is_last_chance: bool = False) -> None:
        """Names the peak's tensors, if it has moved. Call this where the script's variables still exist."""
        if not counter().has_blocks() and live_bytes > 1.05 * self._fullest and self._allowance.affords():
            frames = roots.user_frames()
            self._fullest = live_bytes
            self._take(frames, Site.of(frames[-1]) if frames else None)
        elif counter().has_blocks() and self._wants_names(is_last_chance):
            self._name(roots.user_frames())
        else:
            return
        roots.drop_snapshots()

    def on_out_of_memory(self, frames: list[types.FrameType], site: Site | None) -> None:
        """The frames are those of the traceback, which still have their variables."""
        records_graph = self._moment.records_graph  # Unwinding has left any `no_grad`.
        self._take(frames, site)
        self._moment.records_graph = records_graph

    def peak(self) -> Peak:
        origins, found = list(self._origins), counter().peak_blocks()
        parts: collections.Counter[Role] = collections.Counter()
        borrowed = {key: each.bytes for key, each in self._borrowed.items() if not found or each.device == found.device}
        if found is None:
            blocks = [(key, label.bytes, Phase.OTHER, -1) for key, label in self._named.items()]
        else:
            blocks = [(each.number, each.bytes, Phase(each.phase), each.site) for each in found.largest]
            blocks += [(key, size, Phase.OTHER, -1) for key, size in borrowed.items()]
            parts.update({ROLE_BY_PHASE[phase]: found.rest[phase] for phase in Phase})
        tensors = [
            self._describe(key, size, phase, origins[origin] if 0 <= origin < len(origins) else Origin())
            for key, size, phase, origin in sorted(blocks, key=lambda block: -block[1])
        ]
        for each in tensors:
            parts[each.role] += each.bytes
        peak = Peak(
            self._moment.site, {role: parts[role] for role in Role}, tensors, sum(borrowed.values()), bool(found)
        )
        if self._has_moved_unheard(found):
            peak.site = None
        else:
            peak.activity, peak.records_graph = self._moment.activity, self._moment.records_graph
        if found is not None and found.device != "cpu":
            peak.device, peak.bytes = found.device, found.bytes
        return peak

    def _has_moved_unheard(self, found: PeakBlocks | None) -> bool:
        """The allocations of other threads are not heard, and may have raised the peak."""
        later = (each.bytes for each in found.largest if each.number >= self._moment.mark) if found else ()
        return found is not None and 10 * sum(later) > found.bytes

    def _wants_names(self, is_last_chance: bool) -> bool:
        if self._moment.is_named:
            return is_last_chance and self._has_moved_unheard(counter().peak_blocks())
        return is_last_chance or self._allowance.affords()

    def _describe(self, key: int, size: int, phase: Phase, origin: Origin) -> PeakTensor:
        moment = self._moment
        label = moment.labels.get(key) or self._named.get(key)
        seen = [each for each in (label, self._named.get(key), self._glimpsed.get(key)) if each]
        role = label.role if label else ROLE_BY_PHASE[phase]
        layout = next((each.layout for each in seen if each.layout), dict(origin.gradients).get(size))
        saved_by = next((each.saved_by for each in seen if each.saved_by), None)
        # A graph that is never differentiated is not walked. What an earlier module has left without a holder is in it.
        is_in_graph = saved_by or (moment.records_graph and origin.model and not (label and label.holder))
        is_of_evaluation = moment.activity is Activity.EVALUATION and key >= moment.evaluation_began and not is_in_graph
        is_left_over = key < moment.forward_began or (origin.model is None and origin.function is not None)
        return PeakTensor(
            size,
            role,
            label and label.holder,
            origin.site,
            role is not Role.PARAMETER and self._is_never_read(key),
            label and label.variable,
            layout,
            origin.model and self._models.get(origin.model, origin.model[1]) + origin.path,
            origin.function,
            saved_by,
            counter().has_blocks() and is_of_evaluation and is_left_over,
            key,
        )

    def _is_never_read(self, key: int) -> bool:
        variables, named = self._moment.variables.get(key, []), self._named.get(key)
        if named is not None and named.is_only_way and not variables:
            return named.variable in self._moment.containers and self._moment.containers[named.variable].is_dead()
        if not variables or (named is not None and named.holder not in (each.name for each in variables)):
            return False
        return all(each.is_dead() for each in variables)

    @contextlib.contextmanager
    def _timed(self) -> Iterator[None]:
        """The heap holds anything, and the script must go on whatever it is."""
        with self._allowance.spending(), tolerating(), torch._C.DisableTorchFunction():
            yield

    def _take(self, frames: list[types.FrameType], site: Site | None) -> None:
        self._moment = Moment(site, self._beats)
        self._named = self._named if counter().has_blocks() else {}
        with self._timed():
            self._note_variables(frames)
        self._name(frames)

    def _note_variables(self, frames: list[types.FrameType]) -> None:
        moment = self._moment
        for frame in frames:
            is_users = is_user_file(frame.f_code.co_filename)
            for name, value in list(frame.f_locals.items()):
                if type(value) in PLAIN_TENSORS and value.layout is torch.strided:
                    key, label = labels.key_of(value), labels.label_of([Link("variable", name, value)])
                    if is_users:
                        moment.labels.setdefault(key, label)
                        variable = Variable(name, frame.f_code, frame.f_lasti, labels.is_only_owner(value))
                        moment.variables.setdefault(key, []).append(variable)
                    elif label.layout and len(self._glimpsed) < 2 * MAX_OBJECTS:
                        self._glimpsed.setdefault(key, label)
                elif is_users and type(value) in labels.PLAIN_CONTAINERS:
                    moment.containers[name] = Variable(name, frame.f_code, frame.f_lasti)

    def _name(self, frames: list[types.FrameType]) -> None:
        self._moment.is_named = True
        users = [each for each in frames if is_user_file(each.f_code.co_filename)]
        with self._timed():
            variables = roots.user_variables(in_modules=not users, frames=users) + self._extra
            libraries = [
                link._replace(key=f"{frame.f_code.co_name}'s {link.key}")
                for frame in frames
                if frame not in users
                for link in roots.local_variables([frame])
            ]
            reach = labels.reach_from(variables, libraries)
            found = labels.labels_in(reach)
            labels.mark_only_ways(found, variables + libraries)
            self._borrowed = {key: label for key, label in found.items() if key < 0 < label.bytes}
            self._named = _newest(self._named, found)
            models = {each.model for each in self._origins}
            for thing in reach.objects():
                if (model := (id(thing), type(thing).__name__)) in models:
                    self._models[model] = word_path(reach.path_to(thing))[0]
