"""Looks at each graph of a step as its backward pass begins, and at what is left of it when the step has ended."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from leakloop.worker.waste.call import Call
from leakloop.worker.waste.finding import MUCH_LARGER, Kind, Waste, layout_of
from leakloop.worker.waste.graph import Node, Slot, is_plain, shown_bytes, storage_of, tensors_in
from leakloop.worker.waste.probe import Probe, Use

LARGEST_NUMBER = 16
"""A tensor of no more bytes than this is a single number, and keeping one is no waste."""

KINDS = {Use.NONE: Kind.UNUSED, Use.SHAPE: Kind.ONLY_SHAPE, Use.SECOND_DERIVATIVE: Kind.SECOND_DERIVATIVE}

_uses_in_built_in_nodes: dict[str, Use] = {}
"""Such a node has no state but what it shows, and a network has many that are alike."""


class Saver(NamedTuple):
    node: Node
    name: str
    probe: Probe

    @property
    def slot(self) -> Slot:
        return self.node.slots[self.name]

    @property
    def field(self) -> str:
        """The tensors of a built-in op's list have one formula, and so one name."""
        return self.name.partition("[")[0] if self.node.is_built_in else self.name

    def waste(self, kind: Kind, count: int) -> Waste:
        return Waste(kind, self.node.name, self.field, layout_of(self.slot.tensor), self.node.requires_grad, count)


@dataclasses.dataclass
class Suspect:
    """A storage that would be freed if none of its slots held it."""

    bytes: int
    layer: str
    wastes: dict[int, Waste]
    """By the numbers of those slots."""
    is_built_in: bool


def is_held_only_by(slots: list[Slot]) -> bool:
    """The slots move to a copy of their storage, and the original then goes unless something else holds it."""
    original, copy = storage_of(slots[0].tensor), slots[0].tensor.untyped_storage().clone()
    for slot in slots:
        old = slot.tensor
        slot.tensor = old.new_empty(0).set_(copy, old.storage_offset(), old.shape, old.stride())
        torch._C._set_conj(slot.tensor, old.is_conj())
        torch._C._set_neg(slot.tensor, old.is_neg())
        del old
    return bool(original.expired())


class Audit(Call):
    def __init__(self, live_bytes: Callable[[], int], is_thorough: bool) -> None:
        super().__init__()
        self._live_bytes = live_bytes
        self._is_thorough = is_thorough
        self._seen: set[int] = set()
        self._followed: dict[Probe, set[str] | None] = {}
        self._finished_nodes: list[Any] = []
        self.suspects: list[Suspect] = []
        self.measured: list[Waste] = []
        """Waste that needs no further proof."""
        self.saved_bytes: collections.Counter[str] = collections.Counter()
        """By layer, those that only the graph keeps alive."""
        self.features: set[str] = set()
        self.passes = self.saved_tensors = self.unjudged_tensors = 0

    def savers_in(self, nodes: list[Any]) -> list[Saver]:
        """Those that no earlier pass has shown, in the order of saving."""
        savers = []
        for node in map(Node, nodes):
            node.find_slots(self.slots.values())
            probe = Probe(node)
            savers += [Saver(node, name, probe) for name, slot in node.slots.items() if slot.number not in self._seen]
        self._seen.update(each.slot.number for each in savers)
        return sorted(savers, key=lambda each: each.slot.number)

    def use_by(self, saver: Saver) -> Use:
        node, name, probe = saver
        state = [layout_of(slot.tensor) for slot in node.slots.values() if is_plain(slot.tensor)]
        key = repr(
            [node.name, name, node.requires_grad, self._is_thorough, state, node.is_built_in and node.constants()]
        )
        if node.is_built_in and key in _uses_in_built_in_nodes:
            return _uses_in_built_in_nodes[key]
        if probe not in self._followed:
            self._followed[probe] = probe.follow()
        used = self._followed[probe]
        use = Use.UNKNOWN if used is None else Use.VALUES if name in used else probe.use_of(name, self._is_thorough)
        if node.is_built_in and use is not Use.UNKNOWN:
            _uses_in_built_in_nodes[key] = use
        return use

    def before_pass(self, roots: tuple[Any, ...], nodes: list[Any]) -> None:
        self.passes += bool(nodes)
        by_storage = collections.defaultdict(list)
        try:
            for saver in self.savers_in(nodes):
                self.saved_tensors += 1
                self.features.add(f"{saver.node.name} {saver.name} {saver.node.requires_grad}")
                if is_plain(saver.slot.tensor):
                    by_storage[storage_of(saver.slot.tensor)].append(saver)
                else:
                    self.unjudged_tensors += 1
            for savers in by_storage.values():
                self._judge(savers)
        finally:
            self._followed.clear()
        self._look_at_results(roots)

    def _judge(self, savers: list[Saver]) -> None:
        """All of these hold the same storage."""
        count = savers[0].slot.tensor.untyped_storage().nbytes()
        if count <= LARGEST_NUMBER or not is_held_only_by([each.slot for each in savers]):
            return
        self.saved_bytes[savers[0].slot.layer] += count
        uses = []
        for saver in savers:
            uses.append(self.use_by(saver))
            if uses[-1] not in KINDS:
                break
        self.unjudged_tensors += uses[-1] is Use.UNKNOWN
        shown = sum(shown_bytes(each.slot.tensor) for each in savers)
        if uses[-1] in KINDS:
            kinds = [KINDS[use] for use in uses]
        elif count > MUCH_LARGER * shown:
            kinds, count = [Kind.PINS_BASE] * len(savers), count - shown
        else:
            return
        wastes = {saver.slot.number: saver.waste(kind, count) for saver, kind in zip(savers, kinds)}
        is_built_in = all(each.node.is_built_in for each in savers)
        self.suspects.append(Suspect(count, savers[0].slot.layer, wastes, is_built_in))

    def _look_at_results(self, roots: tuple[Any, ...]) -> None:
        """A view of a tensor that requires grad is the step's own choice."""
        by_storage = collections.defaultdict(list)
        for root in tensors_in(roots):
            if root.grad_fn is not None and is_plain(root) and (root._base is None or not root._base.requires_grad):
                by_storage[storage_of(root)].append(root)
        for first, *others in by_storage.values():
            count, shown = first.untyped_storage().nbytes(), sum(map(shown_bytes, [first, *others]))
            if count > max(MUCH_LARGER * shown, LARGEST_NUMBER):
                node = Node(first.grad_fn)
                self.measured.append(
                    Waste(
                        Kind.LARGE_RESULT, node.name, "its result", layout_of(first), node.requires_grad, count - shown
                    )
                )

    def after_pass(self, nodes: list[Any], gradients: list[Any], has_freed_graph: bool) -> None:
        if has_freed_graph:
            self._finished_nodes += nodes

    def after_step(self) -> None:
        """The step's variables are gone, and these nodes are what holding its result would keep."""
        nodes = sorted(set(self._finished_nodes), key=lambda node: node._sequence_nr())
        self._finished_nodes = []
        # The leaves, and what the step itself has put on nodes, are not the ops' doing.
        kept: list[Any] = [dict(node.metadata) for node in nodes]
        kept += [node for node in nodes if node.name().endswith("::AccumulateGrad")]
        while nodes:  # A later node keeps the earlier ones alive, so it goes first.
            node = Node(nodes.pop())
            attributes = vars(node.raw) if node.is_python else {}
            for name in [name for name, value in attributes.items() if not isinstance(value, torch.nn.Module)]:
                is_tensor = isinstance(attributes[name], torch.Tensor) and is_plain(attributes[name])
                layout = layout_of(attributes[name]) if is_tensor else f"a {type(attributes[name]).__name__}"
                before = self._live_bytes()
                del attributes[name]
                self._note_freed(node, f"ctx.{name}", layout, before)
            if not node.is_python and not node.is_built_in:
                before = self._live_bytes()
                del node.raw
                self._note_freed(node, "ctx->saved_data", "one or more tensors", before)
        del kept

    def _note_freed(self, node: Node, name: str, layout: str, before: int) -> None:
        if (count := before - self._live_bytes()) > LARGEST_NUMBER:
            self.measured.append(Waste(Kind.OUTLIVES, node.name, name, layout, node.requires_grad, count))
