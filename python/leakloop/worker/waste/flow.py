"""Follows the values of saved tensors through the ops of a derivative.

Other values in a tensor's place may well give the same gradient, as when the derivative masks a narrow band. But the
tensor then still goes into the comparison that makes the mask, and that is seen here."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten

from leakloop.worker.waste.graph import is_plain, storage_of, tensors_in


class Sources(NamedTuple):
    """The names of the saved tensors that a storage's values come from."""

    surely: frozenset[str] = frozenset()
    perhaps: frozenset[str] = frozenset()
    """These have gone into a kernel, which may have ignored them."""


def reads_only_shape(op: Any) -> bool:
    name: str = op.overloadpacket.__name__
    return bool(op.namespace == "aten") and (
        name.endswith("_like") or name.startswith(("new_", "sym_", "is_same_size"))
    )


def is_kernel(op: Any) -> bool:
    """Such an op takes all that any of its gradients needs."""
    return op.namespace != "aten" or "backward" in op.overloadpacket.__name__


def written_by(op: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> list[torch.Tensor]:
    values = {**dict(zip((each.name for each in op._schema.arguments), arguments)), **options}
    names = [each.name for each in op._schema.arguments if each.alias_info is not None and each.alias_info.is_write]
    return tensors_in([values.get(name) for name in names])


class Flow(TorchDispatchMode):  # type: ignore[misc]
    def __init__(self, saved: dict[str, torch.Tensor]) -> None:
        super().__init__()
        self._sources = {storage_of(each): Sources(frozenset([name])) for name, each in saved.items()}
        self._own = set(self._sources)
        self.used: set[str] = set()
        """The saved tensors that surely matter."""
        self.in_ops: set[str] = set()
        self.in_kernels: set[str] = set()
        self.thresholds: set[float] = set()
        """The numbers that kernels were given beside a saved tensor."""

    def _sources_of(self, tensors: list[torch.Tensor]) -> Sources:
        known = [self._sources.get(storage_of(each), Sources()) for each in tensors if is_plain(each)]
        return Sources(*(frozenset().union(*names) for names in zip(Sources(), *known)))

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        sources = self._sources_of(tensors_in((args, kwargs)))
        if not any(sources) or reads_only_shape(op):
            return result
        if not op.is_view:
            self.in_ops |= sources.surely
        if is_kernel(op):
            sources = Sources(perhaps=sources.surely | sources.perhaps)
            self.in_kernels |= sources.perhaps
            self.thresholds.update(each for each in tree_flatten((args, kwargs))[0] if type(each) in (int, float))
        outputs = tensors_in(result) + written_by(op, args, kwargs or {})
        # A value that Python reads may decide anything, and one in a sparse tensor cannot be followed.
        if not (outputs or is_kernel(op)) or not all(map(is_plain, outputs)):
            self.used |= sources.surely | sources.perhaps
        for each in filter(is_plain, outputs):
            before = self._sources_of([each])
            self._sources[storage_of(each)] = Sources(before.surely | sources.surely, before.perhaps | sources.perhaps)
        return result

    def note_results(self, results: list[torch.Tensor]) -> None:
        self.used |= self._sources_of(results).surely

    def note_side_effects(self) -> None:
        """Call this once the results are gone. A derivative may write elsewhere too, as into a fused gradient."""
        survivors: list[StorageWeakRef] = [each for each in self._sources if not each.expired()]
        for storage in set(survivors) - self._own:
            self.used.update(*self._sources[storage])
