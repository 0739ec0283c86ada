"""The calls of a step that a request for waste makes: one for screening, and many for a proof."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import math
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from leakloop.worker.waste.audit import Audit, Suspect
from leakloop.worker.waste.call import Call
from leakloop.worker.waste.finding import Kind, Waste
from leakloop.worker.waste.graph import Slot, copy_of, is_plain, tensors_in, without_repeats
from leakloop.worker.waste.probe import Use, are_equal, values_of

Disturbance = Callable[[torch.Tensor], object]

DISTURBANCES: list[Disturbance] = [
    lambda tensor: tensor.neg_(),
    lambda tensor: tensor.normal_(0, 1e4),
    lambda tensor: tensor.mul_(1e-6),
    lambda tensor: tensor.zero_(),
    lambda tensor: tensor[(slice(1),) * tensor.dim()].fill_(math.nan),
    lambda tensor: tensor[(slice(1),) * tensor.dim()].fill_(math.inf),
]
NOISE_ALLOWED = 4
"""Where two plain runs differ, a run without a tensor may differ from them by this many times as much."""


class OtherInputs(Audit):
    """An op may decide from its input whether its derivative reads a tensor. So the step runs on other inputs: those
    that it draws at random or clones are disturbed."""

    class Mode(TorchDispatchMode):  # type: ignore[misc]
        def __init__(self, call: OtherInputs) -> None:
            super().__init__()
            self._call = call

        def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            result = op(*args, **(kwargs or {}))
            is_drawn = torch.Tag.nondeterministic_seeded in op.tags and not tensors_in(args)
            is_input = (is_drawn or op is torch.ops.aten.clone.default) and not self._call.is_in_pass
            if is_input and is_plain(result) and (result.is_floating_point() or result.is_complex()):
                self._call.disturb(result)
            return result

    def __init__(self, disturb: Disturbance, suspected: set[tuple[Any, ...]]) -> None:
        super().__init__(lambda: 0, is_thorough=False)
        self.disturb = disturb
        self._suspected = suspected
        self.used: set[tuple[Any, ...]] = set()

    def before_pass(self, roots: tuple[Any, ...], nodes: list[Any]) -> None:
        for saver in self.savers_in(nodes):
            place = (saver.node.name, saver.field, *saver.node.requires_grad)
            if place in self._suspected and is_plain(saver.slot.tensor) and self.use_by(saver) is Use.VALUES:
                self.used.add(place)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        with contextlib.suppress(Exception), super().running(), self.Mode(self):
            yield


def place_of(waste: Waste) -> tuple[Any, ...]:
    return waste.node, waste.tensor, *waste.requires_grad


class ShapeOnly(Slot):
    def __init__(self, tensor: torch.Tensor) -> None:
        self._shape, self._blank = tensor.shape, torch.empty_like(without_repeats(tensor), device="meta")
        self._device = tensor.device

    def unpack(self) -> torch.Tensor:
        return torch.zeros_like(self._blank, device=self._device).expand(self._shape)


class Trial(Call):
    """The step without what the suspects hold. With none, it runs as it would alone."""

    def __init__(self, live_bytes: Callable[[], int], suspects: list[Suspect]) -> None:
        super().__init__()
        self.holds_saved_tensors = bool(suspects)
        self._kinds = {number: waste.kind for each in suspects for number, waste in each.wastes.items()}
        self._live_bytes = live_bytes
        self._start = 0
        self._held: list[int] = []
        self._gradients: list[torch.Tensor] = []

    def before_step(self) -> None:
        self._start = self._live_bytes()

    def hold(self, tensor: torch.Tensor, number: int) -> Slot:
        if number not in self._kinds:
            return Slot(tensor)
        return Slot(copy_of(tensor.detach())) if self._kinds[number] is Kind.PINS_BASE else ShapeOnly(tensor)

    def before_pass(self, roots: tuple[Any, ...], nodes: list[Any]) -> None:
        self._held.append(self._live_bytes() - self._start)

    def after_pass(self, nodes: list[Any], gradients: list[Any], has_freed_graph: bool) -> None:
        before = self._live_bytes()
        self._gradients += [each.clone() for each in values_of(gradients)]
        self._start += self._live_bytes() - before

    def saving(self, plain: Trial, again: Trial) -> int:
        """The bytes that it holds less than the plain step, or zero if its gradients are not the same."""
        if not len(self._gradients) == len(plain._gradients) == len(again._gradients):
            return 0
        for ours, first, second in zip(self._gradients, plain._gradients, again._gradients):
            if are_equal([ours], [first]):
                continue
            if not ours.shape == first.shape == second.shape:
                return 0
            allowed = NOISE_ALLOWED * (first - second).abs().nan_to_num().max()
            # A copy has the same values, but a kernel may add them in another order than a view's.
            if set(self._kinds.values()) >= {Kind.PINS_BASE}:
                allowed += 16 * torch.finfo(first.dtype).eps * first.abs().nan_to_num().max()
            if not torch.allclose(ours, first, rtol=0, atol=float(allowed), equal_nan=True):
                return 0
        return max((theirs - ours for theirs, ours in zip(plain._held, self._held)), default=0)


def is_needless(suspect: Suspect) -> bool:
    return all(waste.kind is not Kind.SECOND_DERIVATIVE for waste in suspect.wastes.values())


def causes_of(suspects: list[Suspect]) -> list[tuple[Waste, list[Suspect]]]:
    """Each with the storages that it holds. What goes only along with a second derivative is no waste."""
    causes: dict[Any, tuple[Waste, list[Suspect]]] = {}
    for suspect in sorted(suspects, key=lambda each: -each.bytes):
        for waste in suspect.wastes.values():
            if is_needless(suspect) or waste.kind is Kind.SECOND_DERIVATIVE:
                others = {
                    f"{each.tensor} of {each.node}" for each in suspect.wastes.values() if each.cause != waste.cause
                }
                held = causes.setdefault(waste.cause, (dataclasses.replace(waste, beside=sorted(others)), []))[1]
                held += [suspect] * (suspect not in held)
    return list(causes.values())


class Hunt:
    """Serves one request. The step's loop runs within `around_step` once for each of `calls`."""

    def __init__(self, live_bytes: Callable[[], int], is_proof: bool) -> None:
        self._live_bytes = live_bytes
        self._audit = Audit(live_bytes, is_proof)
        self._call: Call = self._audit
        self._is_proof = is_proof
        self._proved: list[Waste] = []

    @contextlib.contextmanager
    def around_step(self) -> Iterator[None]:
        follows_layers = self._is_proof and self._call is self._audit
        with self._call.layers.followed() if follows_layers else contextlib.nullcontext(), self._call.running():
            yield

    def calls(self) -> Iterator[None]:
        for self._call in self._plan():  # noqa: B020
            yield

    def _plan(self) -> Iterator[Call]:
        yield Trial(self._live_bytes, [])  # This one fills caches, and initializes what is lazy.
        yield self._audit
        suspects = self._audit.suspects
        doubted = {
            place_of(waste)
            for suspect in suspects
            for waste in suspect.wastes.values()
            if not suspect.is_built_in and waste.kind is not Kind.PINS_BASE
        }
        for disturb in DISTURBANCES if doubted else []:
            yield (other := OtherInputs(disturb, doubted))
            suspects = [each for each in suspects if other.used.isdisjoint(map(place_of, each.wastes.values()))]
        if not suspects:
            return
        yield (plain := Trial(self._live_bytes, []))
        yield (again := Trial(self._live_bytes, []))
        for waste, held in causes_of(suspects):
            yield (trial := Trial(self._live_bytes, held))
            if (saving := trial.saving(plain, again)) > 0:
                self._proved.append(dataclasses.replace(waste, bytes=saving))
        proved = {waste.cause for waste in self._proved}
        needless = [
            each for each in suspects if is_needless(each) and proved >= {w.cause for w in each.wastes.values()}
        ]
        if needless:
            yield (trial := Trial(self._live_bytes, needless))
            self._describe_step(needless, trial.saving(plain, again))

    def _describe_step(self, needless: list[Suspect], measured: int) -> None:
        wasted: collections.Counter[str] = collections.Counter()
        for suspect in needless:
            wasted[suspect.layer] += suspect.bytes
        saved = self._audit.saved_bytes
        layers = [
            {"name": name or "outside any module", "saved_bytes": saved[name], "wasted_bytes": count}
            for name, count in wasted.most_common()
        ]
        for waste in self._proved:
            waste.saved_bytes, waste.wasted_bytes = sum(saved.values()), sum(wasted.values())
            waste.measured_bytes, waste.layers = measured, layers if any(saved) else []

    def reply(self) -> dict[str, Any]:
        audit = self._audit
        suspected = [
            dataclasses.replace(waste, bytes=sum(each.bytes for each in held))
            for waste, held in causes_of(audit.suspects)
        ]
        measured: dict[Any, Waste] = {}
        for waste in audit.measured:
            measured.setdefault(waste.cause, dataclasses.replace(waste, bytes=0)).bytes += waste.bytes
        found = [*(self._proved if self._is_proof else suspected), *measured.values()]
        return {
            "waste": [dataclasses.asdict(each) for each in sorted(found, key=lambda each: -each.bytes)],
            "features": [zlib.crc32(each.encode()) for each in sorted(audit.features)],
            "passes": audit.passes,
            "saved_tensors": audit.saved_tensors,
            "unjudged_tensors": audit.unjudged_tensors,
        }
