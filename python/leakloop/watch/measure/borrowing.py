"""Tensors whose memory no counter sees: memory-mapped, from NumPy or a `DataLoader`'s worker, made before the
watching began, or on a device that cannot be read."""

from __future__ import annotations

import collections
import contextlib
from collections.abc import Callable
from typing import Any

import torch

from leakloop.memory.census import PLAIN_TENSORS, Birth, Census, Entry, storage_of
from leakloop.memory.counters import counter


class BorrowingCensus(Census):
    def __init__(self) -> None:
        super().__init__()
        self._storages: dict[int, tuple[int, int]] = {}
        """The address and size for each tensor that borrows, by the id of its entry."""
        self._borrowers: collections.Counter[tuple[int, int]] = collections.Counter()
        self._bytes = 0

    def borrowed_bytes(self, counted: int) -> int:
        """`counted` is what the counter has."""
        self._bury()
        # The profiler cannot tell which tensors it has missed, as those of other threads, so all are summed.
        missed = self._bytes if counter().knows_addresses else max(self._bytes - counted, 0)
        return missed + counter().devices.at_start.live

    def releasing(self, swap: Callable[..., Any]) -> Callable[..., Any]:
        """`torch.utils.swap_tensors` refuses a tensor to which there is a weak reference, and the census has one."""

        def wrapper(*tensors: torch.Tensor, **named: torch.Tensor) -> Any:
            both = [*tensors, *named.values()]
            births = [self.forget(each) for each in both]
            try:
                return swap(*tensors, **named)
            finally:
                for tensor, birth in zip(both, births):
                    if birth is not None:
                        self._enrol(tensor, birth)

        return wrapper

    def _add(self, tensor: torch.Tensor, now: Birth) -> Entry:
        entry = super()._add(tensor, now)
        if type(tensor) in PLAIN_TENSORS:
            with torch._C.DisableTorchFunction(), contextlib.suppress(RuntimeError):
                self._note_storage(tensor, entry)
        return entry

    def _note_storage(self, tensor: torch.Tensor, entry: Entry) -> None:
        devices = counter().devices
        devices.meet(device := tensor.device)
        if device.type == "cpu" or device.type in devices.uncounted:
            address, size = storage = storage_of(tensor)
            if size > 0 and (device.type != "cpu" or counter().allocation_at(address) < 0):
                self._storages[id(entry)] = storage
                self._bytes += 0 if self._borrowers[storage] else size
                self._borrowers[storage] += 1

    def _remove(self, entry: Entry) -> None:
        super()._remove(entry)
        if storage := self._storages.pop(id(entry), None):
            self._borrowers[storage] -= 1
            if self._borrowers[storage] == 0:
                del self._borrowers[storage]
                self._bytes -= storage[1]
