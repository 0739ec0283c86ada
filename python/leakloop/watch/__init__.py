"""Diagnoses an unedited script. Nothing imports PyTorch before the script does.

A module can also be imported without the name of its stage, as `leakloop.watch.report`, which releases promise."""

from __future__ import annotations

import importlib
import importlib.abc
import importlib.machinery
import sys
import types
from pathlib import Path


class _WithoutStage(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    def find_spec(self, name: str, *_: object, **__: object) -> importlib.machinery.ModuleSpec | None:
        package, _dot, module = name.rpartition(".")
        file = next(Path(__file__).parent.glob(f"*/{module}.py"), None) if package == __name__ else None
        if file is None:
            return None
        return importlib.machinery.ModuleSpec(name, self, loader_state=f"{package}.{file.parent.name}.{module}")

    def exec_module(self, module: types.ModuleType) -> None:
        assert module.__spec__ is not None
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)


sys.meta_path.append(_WithoutStage())
