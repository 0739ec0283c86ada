"""Tensors whose memory PyTorch's allocator never sees: from NumPy, or from a `DataLoader`'s worker."""

from __future__ import annotations

import weakref

import torch

from leakloop.memory.census import Birth, Census, storage_of
from leakloop.memory.counters import counter


class BorrowingCensus(Census):
    def __init__(self) -> None:
        super().__init__()
        self._borrowers: list[tuple[weakref.ref[torch.Tensor], tuple[int, int]]] = []

    def find_tensors(self, now: Birth) -> list[torch.Tensor]:
        fresh = super().find_tensors(now)
        with torch._C.DisableTorchFunction():
            for tensor in fresh:
                if type(tensor) is torch.Tensor and tensor.is_cpu:
                    address, size = storage_of(tensor)
                    if size > 0 and counter().has_missed(address):
                        self._borrowers.append((weakref.ref(tensor), (address, size)))
        return fresh

    def borrowed_bytes(self) -> int:
        self._borrowers = [entry for entry in self._borrowers if entry[0]() is not None]
        return sum(dict(storage for _, storage in self._borrowers).values())
