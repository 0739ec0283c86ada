"""The saved tensors of a graph, held by leakloop in place of their nodes, and the nodes as plain functions."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any, ClassVar

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_flatten

RAW_PREFIX = "_raw_saved_"


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [each for each in tree_flatten(value)[0] if isinstance(each, torch.Tensor)]


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether its values are just those in one storage."""
    is_strided = type(tensor) in (torch.Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
    return (
        is_strided
        and not (tensor.is_nested or tensor.is_quantized or tensor.is_meta or tensor._is_zerotensor())
        and torch._C._has_storage(tensor)
    )


def storage_of(tensor: torch.Tensor) -> StorageWeakRef:
    return StorageWeakRef(tensor.untyped_storage())


def without_repeats(tensor: torch.Tensor) -> torch.Tensor:
    """An expanded tensor repeats its elements, which take no memory again."""
    return tensor[tuple(slice(None if stride else 1) for stride in tensor.stride())]


def shown_bytes(tensor: torch.Tensor) -> int:
    return int(without_repeats(tensor).numel() * tensor.element_size())


def copy_of(tensor: torch.Tensor) -> torch.Tensor:
    return without_repeats(tensor).clone().expand(tensor.shape)


class Slot:
    """What the pack hook makes of a saved tensor. The node owns it."""

    unpacked: ClassVar[list[Slot] | None] = None
    """While this is a list, each slot that is unpacked is added to it."""

    def __init__(self, tensor: torch.Tensor, number: int = -1, layer: str = "") -> None:
        # A saved output would own its node, which owns this. The old kind of batched tensor cannot be detached.
        self.tensor = tensor if torch._C._functorch.is_legacy_batchedtensor(tensor) else tensor.detach()
        self.number = number
        """Its place among all that the step has saved."""
        self.layer = layer
        self.sequence: int = torch.autograd._get_sequence_nr() - 1
        """That of the newest node when it was saved."""
        self.stand_in: torch.Tensor | None = None

    def unpack(self) -> torch.Tensor:
        if Slot.unpacked is not None:
            Slot.unpacked.append(self)
        return self.tensor if self.stand_in is None else self.stand_in


def nodes_under(roots: Iterable[Any]) -> list[Any]:
    """A root is a tensor or a gradient edge."""
    first = (root.grad_fn if isinstance(root, torch.Tensor) else root.node for root in roots)
    nodes = [node for node in dict.fromkeys(first) if node is not None]
    seen = set(nodes)
    for node in nodes:
        for following, _ in node.next_functions:
            if following is not None and following not in seen:
                seen.add(following)
                nodes.append(following)
    return nodes


@functools.cache
def _fields_of(kind: Any) -> tuple[list[str], list[str]]:
    """The names under which nodes of this type save tensors, and constants."""
    tensors = [name.removeprefix(RAW_PREFIX) for name in dir(kind) if name.startswith(RAW_PREFIX)]
    saved = [name.removeprefix("_saved_") for name in dir(kind) if name.startswith("_saved_")]
    return tensors, [name for name in saved if name not in tensors]


class Node:
    """A function from the gradients of an op's outputs, and from its slots, to the wanted gradients."""

    def __init__(self, node: Any) -> None:
        # The node of an in-place op on a view is wrapped in another.
        self.raw = getattr(node, "_wrapped_node", None) or node
        self.name: str = self.raw.name().removeprefix("torch::autograd::")
        self.is_python = isinstance(self.raw, torch.autograd.function.BackwardCFunction)
        self.is_built_in = not self.is_python and not self.name.startswith("CppNode")
        edges = [following is not None for following, _ in self.raw.next_functions]
        self.requires_grad: list[bool] = list(map(bool, self.raw.needs_input_grad)) if self.is_python else edges
        self.slots: dict[str, Slot] = {}
        self._kind: Any = type(self.raw)

    def find_slots(self, candidates: Iterable[Slot]) -> None:
        own = self.raw._sequence_nr()
        if not self.is_python and not self.is_built_in:  # A C++ Function does not show what it has saved.
            found = [each for each in candidates if each.sequence == own]
            self.slots = {f"saved variable {place}": each for place, each in enumerate(found)}
            return
        for name in ["saved_tensors"] if self.is_python else _fields_of(self._kind)[0]:
            unpacked: list[Slot] = []
            Slot.unpacked = unpacked
            try:
                value = getattr(self.raw, name if self.is_python else f"_saved_{name}")
            except RuntimeError:  # An earlier pass has freed it.
                continue
            finally:
                Slot.unpacked = None
            names = [name] * (value is not None)
            if isinstance(value, (tuple, list)):
                names = [f"{name}[{place}]" for place, each in enumerate(value) if each is not None]
            # A checkpoint unpacks its own, earlier slots in order to recompute this one.
            if len(names) == len(unpacked) and all(each.sequence >= own for each in unpacked):
                self.slots.update(zip(names, unpacked))

    def constants(self) -> list[Any]:
        if self.is_python:
            return list(vars(self.raw).values())
        return [getattr(self.raw, f"_saved_{name}") for name in _fields_of(self._kind)[1]]

    def __call__(self, gradients: list[torch.Tensor]) -> list[torch.Tensor]:
        results = (self.raw.apply if self.is_python else self.raw)(*gradients)
        results = results if isinstance(results, (tuple, list)) else [results]
        return tensors_in([each for each, is_wanted in zip(results, self.requires_grad) if is_wanted])
