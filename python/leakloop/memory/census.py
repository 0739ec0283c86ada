"""Which tensors and graph nodes are alive, and since when. Nothing here keeps one alive."""

from __future__ import annotations

import contextlib
import gc
import itertools
import sys
import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple

import torch

from leakloop.memory.site import Site

Node = Any  # PyTorch's node types have no common base
PLAIN_TENSORS = (torch.Tensor, torch.nn.Parameter)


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


def of_type(kinds: type | tuple[type, ...], objects: list[Any]) -> list[Any]:
    """By type, because `isinstance` would wake lazy proxies."""
    return list(itertools.compress(objects, map(issubclass, map(type, objects), itertools.repeat(kinds))))


class Entry(weakref.ref):  # type: ignore[type-arg]
    """A weak reference to a tensor, with what is known of it."""

    __slots__ = ("birth", "hooks", "key")
    birth: Birth
    hooks: int
    key: int


class Census:
    """Tensors are found among the collector's objects. Each node that they lead to gets an entry in its
    `metadata`, which dies with it; so the references to that entry's key count the live nodes."""

    def __init__(self) -> None:
        self._key = object()
        self._idle = sys.getrefcount(self._key)
        self._tensors: dict[int, Entry] = {}
        self._dead: list[Entry] = []
        self._buried = 0
        self._hooks = 0

    def __len__(self) -> int:
        return len(self._tensors)

    @property
    def deaths(self) -> int:
        """How many of the tensors that were found have been freed."""
        return self._buried + len(self._dead)

    def find_tensors(self, now: Birth, generation: int | None = None) -> list[torch.Tensor]:
        """Returns the new ones. It takes time for each object of that generation, or for each that is not frozen."""
        objects = gc.get_objects(generation)
        # By type, because `isinstance` would wake lazy proxies. Tensors have a metaclass, which is quick to ask.
        found = [each for each in objects if type(type(each)) is not type and issubclass(type(each), torch.Tensor)]
        return [tensor for tensor in found if self._enrol(tensor, now)]

    def tensors(self) -> list[torch.Tensor]:
        self._bury()
        return [tensor for entry in list(self._tensors.values()) if (tensor := entry()) is not None]

    def ends(self, oldest: int, since: int) -> list[torch.Tensor]:
        """That many of the oldest tensors, and those found since that time."""
        self._bury()
        entries = list(self._tensors.values())
        newest = itertools.takewhile(lambda entry: entry.birth.time >= since, reversed(entries))
        return [tensor for entry in [*entries[:oldest], *newest] if (tensor := entry()) is not None]

    def forget(self, tensor: torch.Tensor) -> Birth | None:
        birth = self.birth_of(tensor)
        if birth is not None:
            self._remove(self._tensors[id(tensor)])
        return birth

    def known_nodes(self) -> int:
        """How many of the nodes that were found are alive."""
        return sys.getrefcount(self._key) - self._idle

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
        return self.known_nodes()

    def known_hooks(self) -> int:
        """How many of the hooks that were counted are on tensors that are alive."""
        self._bury()
        return self._hooks

    def count_hooks(self, tensors: Iterable[torch.Tensor] | None = None) -> None:
        with torch._C.DisableTorchFunction():
            for tensor in self.tensors() if tensors is None else tensors:
                if (entry := self._tensors.get(id(tensor))) is not None:
                    before, entry.hooks = entry.hooks, len(tensor._backward_hooks or ())
                    self._hooks += entry.hooks - before

    def birth_of(self, thing: object) -> Birth | None:
        if issubclass(type(thing), torch.Tensor):
            entry = self._tensors.get(id(thing))
            return entry.birth if entry is not None and entry() is thing else None
        node: Node = thing
        return node.metadata.get(self._key) if is_node(thing) else None

    def _enrol(self, tensor: torch.Tensor, now: Birth) -> bool:
        entry = self._tensors.get(id(tensor))
        if entry is not None and entry() is tensor:
            return False
        self._add(tensor, now)
        return True

    def _add(self, tensor: torch.Tensor, now: Birth) -> Entry:
        self._bury()  # A dead tensor's entry would give its place in the order to this one.
        # The callback is built in, so that no Python code runs when a tensor dies.
        entry = self._tensors[id(tensor)] = Entry(tensor, self._dead.append)
        entry.birth, entry.hooks, entry.key = now, 0, id(tensor)
        return entry

    def _remove(self, entry: Entry) -> None:
        self._hooks -= entry.hooks
        if self._tensors.get(entry.key) is entry:
            del self._tensors[entry.key]

    def _bury(self) -> None:
        while self._dead:
            self._remove(self._dead.pop())
            self._buried += 1


def is_node(thing: object) -> bool:
    kind = type(thing)
    return issubclass(kind, torch._C._FunctionBase) or "next_functions" in vars(kind)
