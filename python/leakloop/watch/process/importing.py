"""Learns when the job has imported PyTorch. It does that itself, because it may set environment variables first."""

from __future__ import annotations

import importlib.abc
import importlib.machinery
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any

from leakloop import fake_gpu


class _Finder(importlib.abc.MetaPathFinder):
    def __init__(self, on_torch: Callable[[], None]) -> None:
        self._on_torch = on_torch

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> Any:
        if name != "torch":
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec is None or type(spec.loader) is not importlib.machinery.SourceFileLoader:
            return spec
        on_torch, loader, found = self._on_torch, spec.loader, spec

        class Announcing(importlib.machinery.SourceFileLoader):
            def exec_module(self, module: types.ModuleType) -> None:
                module.__loader__ = found.loader = loader
                fake_gpu.use_if_wanted()
                loader.exec_module(module)
                on_torch()

        spec.loader = Announcing(name, loader.path)
        return spec


def after_torch(action: Callable[[], None]) -> None:
    if "torch" in sys.modules:
        action()
    else:
        sys.meta_path.insert(0, _Finder(action))
