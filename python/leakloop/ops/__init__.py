"""Fuzzes a PyTorch op around an example. This side describes the example, and the C++ program does the rest.

PyTorch is imported only once one of these functions needs it."""

from __future__ import annotations

import copy
import os
import sys
import types
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from leakloop.ops.check import Coverage

    AnyPath = str | os.PathLike[str]


class OpNotChecked(RuntimeError):
    """The op has never run, or the campaign could not do its job. This says nothing about leaks."""


def _calling_module() -> types.ModuleType | None:
    return sys.modules.get(sys._getframe(2).f_globals.get("__name__", ""))


def check_op(
    fn: Any,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    seconds: float | None = None,
    runs: int | None = None,
    seed: int | None = None,
    vary: Iterable[str] | None = None,
    mute: AnyPath | Iterable[AnyPath] | Mapping[str, str] | None = None,
    fail_on: str | Iterable[str] | None = None,
    name: str | None = None,
    out: AnyPath | None = None,
    fake_gpu: str | None = None,
    hunt: str = "leaks",
) -> Coverage:
    """Fuzzes `fn(*args, **kwargs)` in another process, with other operands and in many life cycles of a graph.

    `fn` is a function, an `autograd.Function`, a module or a registered op. A leak or a fault raises AssertionError,
    with its evidence and the smallest repro. If the example never runs, that raises `OpNotChecked`. Otherwise this
    returns what was covered. With `hunt="waste"`, it looks instead for memory that backward does not need.
    docs/your-op.md describes the options."""
    import torch

    from leakloop.ops.check import check, waste_if_frozen
    from leakloop.ops.example import Example
    from leakloop.ops.settings import Settings

    __tracebackhide__ = True
    here = Path.cwd()
    settings = Settings.of_project(here).changed(here, mute, fail_on, fake_gpu, seconds=seconds, runs=runs, seed=seed)
    settings = settings.hunting(hunt)
    example = Example(fn, args, kwargs, _calling_module(), vary, name, fake_gpu is not None, settings.hunts_waste)
    covered = check(example, settings, None if out is None else Path(out))
    if settings.hunts_waste and isinstance(fn, torch.nn.Module) and any(each.requires_grad for each in fn.parameters()):
        frozen = copy.deepcopy(fn).requires_grad_(False).eval()
        example = Example(frozen, args, kwargs, _calling_module(), vary, name, for_waste=True)
        covered.ignored.extend(waste_if_frozen(example, settings))
    return covered


def write_target(
    file: AnyPath,
    fn: Any,
    args: Any = (),
    kwargs: Mapping[str, Any] | None = None,
    *,
    vary: Iterable[str] | None = None,
    name: str | None = None,
    hunt: str = "leaks",
) -> None:
    """Writes the example of `check_op` as a target file for `leakloop fuzz`. What cannot be imported by its name
    goes into a module beside that file."""
    from leakloop.ops.example import Example
    from leakloop.ops.settings import Settings

    example = Example(fn, args, kwargs, _calling_module(), vary, name, for_waste=Settings().hunting(hunt).hunts_waste)
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    example.write(Path(file), is_portable=True)


def coverage_flags() -> list[str]:
    """The flags for GCC or Clang with which an extension's edges and comparisons guide the fuzzer."""
    return ["-g1", "-fsanitize-coverage=trace-pc,trace-cmp", f"-include{Path(__file__).with_name('coverage_stubs.h')}"]
