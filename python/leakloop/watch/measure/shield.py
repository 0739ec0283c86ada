"""Keeps the job from harm wherever it calls into leakloop."""

from __future__ import annotations

import contextlib
import gc
import sys
import time
import traceback
import types
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import torch

from leakloop.memory.signals import PACKAGE, is_from_signal_handler
from leakloop.watch.facts.source import is_user_file

Function = TypeVar("Function", bound=Callable[..., Any])

is_compiling: Callable[[], bool] = getattr(getattr(torch, "compiler", None), "is_compiling", lambda: False)
_dynamo: Any = getattr(getattr(torch._C, "_dynamo", None), "eval_frame", None)
_set_compiler: Callable[[object], object] = getattr(_dynamo, "set_eval_frame", lambda compiler: None)


def has_compiled() -> bool:
    return bool(getattr(sys.modules.get("torch._dynamo.utils"), "counters", {}).get("stats"))


def never_compiled(function: Function) -> Function:
    """While `torch.compile` is at work, it tries to compile every function that is called, unless told otherwise."""
    if hasattr(_dynamo, "set_code_exec_strategy"):
        skip = _dynamo._FrameAction.SKIP
        _dynamo.set_code_exec_strategy(function.__code__, _dynamo._FrameExecStrategy(skip, skip))
    elif hasattr(_dynamo, "skip_code"):
        _dynamo.skip_code(function.__code__)
    return function


def without_compiler(function: Function) -> Function:
    """The same for all that it calls too, which older releases of PyTorch would still try to compile."""

    @never_compiled
    def wrapper(*arguments: Any) -> Any:
        compiler = _set_compiler(None)
        try:
            return function(*arguments)
        finally:
            _set_compiler(compiler)

    return cast(Function, wrapper)


class AtReturn:
    """A frame holds it in place of a trace function, so that it dies when that call returns."""

    @never_compiled
    def __init__(self, action: Callable[[], None]) -> None:
        self._action = action

    @never_compiled
    def __call__(self, *_: object) -> None:
        pass

    @never_compiled
    def __del__(self) -> None:
        self._action()


@contextlib.contextmanager
def tolerating(kind: type[Exception] = Exception) -> Iterator[None]:
    """Suppresses such errors, unless a signal handler of the job's has raised them meanwhile."""
    try:
        yield
    except kind as error:
        if is_from_signal_handler(error):
            raise


def _is_the_jobs(error: BaseException) -> bool:
    """Ctrl-C and the job's signal handlers raise in whatever code is running, which may be ours."""
    files = (frame.f_code.co_filename for frame, _ in traceback.walk_tb(error.__traceback__))
    return not isinstance(error, Exception) or any(map(is_user_file, files)) or is_from_signal_handler(error)


class Shield:
    def __init__(self, on_failure: Callable[[], None]) -> None:
        self.is_off = False
        """Once it is set, no shielded function runs any more."""
        self.failure: str | None = None
        self.job_collects = True
        """Whether the job has Python's collector on."""
        self.seconds = 0.0
        """How long the calls that have ended took."""
        self._depth = 0
        self._on_failure = on_failure

    def __call__(self, function: Function, otherwise: object = None) -> Function:
        """The function then runs without the collector and the compiler, and if it fails, only the watching ends."""

        @never_compiled
        def shielded(*arguments: Any) -> Any:
            if is_compiling() or self.is_off:
                return otherwise
            compiler, collects = _set_compiler(None), gc.isenabled()
            start = time.perf_counter()
            try:
                self._depth += 1
                if self._depth == 1:
                    self.job_collects = collects
                gc.disable()
                return function(*arguments)
            except Exception as error:
                if _is_the_jobs(error):
                    raise
                self.fail(error)
                return otherwise
            finally:
                if collects:
                    gc.enable()
                self._depth -= 1
                self.seconds += 0 if self._depth else time.perf_counter() - start
                _set_compiler(compiler)

        return cast(Function, shielded)

    def fail(self, error: Exception) -> None:
        self.is_off, self.failure = True, describe_failure(error)
        with tolerating():
            self._on_failure()
        warn(f"{self.failure}; the job runs on unwatched")


def describe_failure(error: Exception) -> str:
    ours = [each for each in traceback.extract_tb(error.__traceback__) if each.filename.startswith(PACKAGE)]
    place = f" in {ours[-1].filename[len(PACKAGE) :]}:{ours[-1].lineno}" if ours else ""
    return f"watching has failed{place}, with {type(error).__name__}: {error}"


def warn(text: str) -> None:
    """The job may have closed or replaced its standard error."""
    with tolerating():
        print(f"leakloop: {text}", file=sys.stderr, flush=True)


@contextlib.contextmanager
def delivering_interrupts() -> Iterator[None]:
    """Python drops an exception in a callback of the collector or of the allocator. Ctrl-C during a long op is raised
    in just such a place, so it is raised again at the job's next call or return."""
    earlier = sys.unraisablehook

    def on_unraisable(dropped: Any) -> None:
        entry, error = dropped.exc_traceback, dropped.exc_value
        if entry is None or not entry.tb_frame.f_code.co_filename.startswith(PACKAGE) or not _is_the_jobs(error):
            earlier(dropped)
            return

        def raise_again(frame: types.FrameType, event: str, _: object) -> None:
            is_shielded = any(each.f_code.co_filename == __file__ for each, _ in traceback.walk_stack(frame))
            if not is_shielded:
                sys.setprofile(None)
                raise error.with_traceback(None)

        sys.setprofile(raise_again)

    sys.unraisablehook = on_unraisable
    try:
        yield
    finally:
        if sys.unraisablehook is on_unraisable:
            sys.unraisablehook = earlier
