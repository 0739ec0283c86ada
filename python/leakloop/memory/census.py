"""Which tensors and graph nodes are alive, and since when. Nothing here keeps one alive."""

from __future__ import annotations

import contextlib
import gc
import sys
import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch

from leakloop.memory.site import Site

Node = Any  # PyTorch's node types have no common base


class Birth(NamedTuple):
    """When something was first seen."""

    time: int
    site: Site | None = None
    order: int = 0
    """Of that site, among the lines that were traced."""


def history_of(tensor: torch.Tensor) -> Node | None:
    """Its `grad_fn`, unless asking would rebuild that, as it may for a view after an in-place op."""
    if not tensor.requires_grad or (tensor._is_view() and tensor._version > 0):
        return None
    return tensor.grad_fn


def grad_of(tensor: torch.Tensor) -> torch.Tensor | None:
    """Without PyTorch's warning about a tensor that is no leaf."""
    is_leaf = not tensor.requires_grad or (not tensor._is_view() and tensor.is_leaf)
    return tensor.grad if is_leaf or tensor.retains_grad else None


def storage_of(tensor: torch.Tensor) -> tuple[int, int]:
    """Its address and size. A wrapper has none of its own."""
    with contextlib.suppress(RuntimeError, NotImplementedError):
        if tensor.is_sparse:
            address, size = storage_of(tensor._values())
            return address, size + storage_of(tensor._indices())[1]
        storage = tensor.untyped_storage() if hasattr(tensor, "untyped_storage") else tensor._storage().untyped()
        return storage.data_ptr(), storage.nbytes()
    return id(tensor), 0


class Census:
    """Tensors are found among the collector's objects. Each node that they lead to gets an entry in its
    `metadata`, which dies with it; so the references to that entry's key count the live nodes."""

    def __init__(self) -> None:
        self._key = object()
        self._idle = sys.getrefcount(self._key)
        self._tensors: dict[int, tuple[weakref.ref[torch.Tensor], Birth]] = {}

    def __len__(self) -> int:
        return len(self._tensors)

    def find_tensors(self, now: Birth) -> list[torch.Tensor]:
        """Returns the new ones. It takes time for each object that is not frozen."""
        # By type, because `isinstance` would wake lazy proxies. Tensors have a metaclass, which is quick to ask.
        found = [
            each for each in gc.get_objects() if type(type(each)) is not type and issubclass(type(each), torch.Tensor)
        ]
        return [tensor for tensor in found if self._enrol(tensor, now)]

    def tensors(self) -> list[torch.Tensor]:
        found = {key: entry[0]() for key, entry in self._tensors.items()}
        for key in [key for key, tensor in found.items() if tensor is None]:
            del self._tensors[key], found[key]
        return list(found.values())

    def count_nodes(self, now: Birth, tensors: Iterable[torch.Tensor] | None = None) -> int:
        """Finds the new nodes behind `tensors`, or behind all."""
        pending = []
        with torch._C.DisableTorchFunction():
            for tensor in self.tensors() if tensors is None else tensors:
                if not tensor.requires_grad:
                    continue
                pending.append(history_of(tensor))
                for other in (tensor._base, grad_of(tensor)):
                    if other is not None and other.requires_grad:
                        self._enrol(other, now)
                        pending.append(history_of(other))
        key = self._key
        while pending:
            node = pending.pop()
            if node is not None and key not in node.metadata:
                node.metadata[key] = now
                pending += [edge[0] for edge in node.next_functions]
        del key
        return sys.getrefcount(self._key) - self._idle

    def count_hooks(self) -> int:
        with torch._C.DisableTorchFunction():
            return sum(len(each._backward_hooks or ()) for each in self.tensors())

    def birth_of(self, thing: object) -> Birth | None:
        if issubclass(type(thing), torch.Tensor):
            entry = self._tensors.get(id(thing))
            return entry[1] if entry is not None and entry[0]() is thing else None
        node: Node = thing
        return node.metadata.get(self._key) if is_node(thing) else None

    def _enrol(self, tensor: torch.Tensor, now: Birth) -> bool:
        entry = self._tensors.get(id(tensor))
        if entry is not None and entry[0]() is tensor:
            return False
        self._tensors[id(tensor)] = (weakref.ref(tensor), now)
        return True


def is_node(thing: object) -> bool:
    kind = type(thing)
    return issubclass(kind, torch._C._FunctionBase) or "next_functions" in vars(kind)
