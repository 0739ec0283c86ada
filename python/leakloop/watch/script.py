"""Runs a script as `python` would, with a session open from the moment that it has imported PyTorch."""

from __future__ import annotations

import builtins
import contextlib
import importlib.machinery
import os
import signal
import sys
import traceback
import types
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Callable

from leakloop.memory.site import Site
from leakloop.watch import instrument, overlay, source
from leakloop.watch.classify import Outcome, classify
from leakloop.watch.loops import Loop, Work

if TYPE_CHECKING:
    from leakloop.watch.session import Session
    from leakloop.watch.watcher import Watcher


class Refusal(Exception):
    """Wrong usage, or input that cannot be read."""


class Enough(BaseException):
    """Stops the script after `--iterations`."""


class Listener:
    """What instrumented loops call."""

    def __init__(
        self, script: str, only: Site | None, limit: int | None, allowed: Iterable[str], on_torch: Callable[[], None]
    ) -> None:
        self.session: Session | None = None
        self.watcher: Watcher | None = None
        self._on_torch = on_torch
        self.stack = contextlib.ExitStack()
        self._script = script
        self._only = only
        self._limit = limit
        self._allowed = allowed
        self._is_compiling: Callable[[], bool] = lambda: False

    def __reduce__(self) -> tuple[Any, ...]:
        """A function that is pickled by value, as joblib does, takes along a listener that does nothing."""
        return types.SimpleNamespace, (), dict.fromkeys(["enter", "tick", "leave"], int)

    def open(self) -> None:
        from leakloop.watch.beats import is_compiling
        from leakloop.watch.watcher import Watcher

        self._is_compiling = is_compiling
        self.watcher = self.stack.enter_context(Watcher(self._only, self._allowed, after_sample=self._stop_if_enough))
        self.session = self.watcher.session
        self._on_torch()

    def enter(self, index: int) -> None:
        if not self._is_compiling() and self.session is not None:
            self.session.enter(instrument.sites[index])

    def tick(self, index: int) -> None:
        if not self._is_compiling() and self.session is not None:
            self.session.tick(instrument.sites[index])
            if self._limit is not None and (loop := self.session.loops.get(instrument.sites[index])):
                self._stop_if_enough(loop)

    def leave(self, index: int) -> None:
        if not self._is_compiling() and self.session is not None:
            self.session.leave(instrument.sites[index])

    def _stop_if_enough(self, loop: Loop) -> None:
        if self._limit is None or loop.iterations < self._limit or not loop.samples or self.session is None:
            return
        if loop.iterations % loop.stride != 0 and loop.iterations > self._limit or self.session.chosen() is not loop:
            return
        trains = max(loop.work, loop.nested_work) >= Work.BACKWARD
        if self._only or trains or not source.may_train_elsewhere(self._script, loop.site):
            assert self.watcher is not None
            self.watcher.before_stopping(loop)
            raise Enough


def _resolve(wanted: Site) -> Site:
    """The loop at or around a line. The file may also be named from anywhere on the import path."""
    candidates = (os.path.abspath(os.path.join(folder, wanted.file)) for folder in ["", *sys.path])
    file = next(filter(os.path.isfile, candidates), None)
    if file is None:
        raise Refusal(f"--loop: there is no file {wanted.file}")
    loop = source.loop_around(Site(file, wanted.line))
    if loop is None:
        raise Refusal(f"--loop: line {wanted.line} of {wanted.file} is in no `for` or `while` loop")
    return Site(file, loop.lineno)


def _without_our_frames(error: BaseException) -> BaseException:
    frames = []
    entry = error.__traceback__
    while entry is not None:
        if not entry.tb_frame.f_code.co_filename.startswith(source.PACKAGE):
            frames.append(entry)
        entry = entry.tb_next
    rest = None
    for each in reversed(frames):
        rest = types.TracebackType(rest, each.tb_frame, each.tb_lasti, each.tb_lineno)
    return error.with_traceback(rest)


def _exit_code(error: BaseException) -> int:
    """Prints what Python would."""
    if isinstance(error, Enough):
        return 0
    if isinstance(error, SystemExit):
        if error.code is None or isinstance(error.code, int):
            return error.code or 0
        print(error.code, file=sys.stderr)
        return 1
    sys.excepthook(type(error), _without_our_frames(error), error.__traceback__)
    return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1


def _describe(error: BaseException, loop: Loop | None) -> dict[str, Any]:
    sites = [Site(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    site = next((each for each in reversed(sites) if source.is_user_file(each.file)), None)
    is_inside = loop is not None and (loop.unwound_by == id(error) or loop.runs == 0)
    return {
        "file": site and site.file,
        "line": site and site.line,
        "iteration": loop.iterations if loop is not None and is_inside else None,
        "type": type(error).__name__,
        "message": str(error).strip().split("\n")[0],
    }


def _read(path: str, name: str) -> types.CodeType:
    try:
        return instrument.compile_ticking(overlay.read(path), path)
    except OSError as error:
        raise Refusal(f"{name}: cannot read the file: {error.strerror}") from error
    except SyntaxError as error:
        raise Refusal(f"{name}:{error.lineno or 1}:{error.offset or 1}: syntax error: {error.msg}") from error
    except ValueError as error:
        raise Refusal(f"{name}:1:1: this is not Python source: {error}") from error


def watch(
    argv: list[str],
    loop: Site | None,
    limit: int | None,
    allowed: Iterable[str],
    on_torch: Callable[[], None] = lambda: None,
) -> tuple[Outcome, int]:
    """Also gives the script's own exit code. `on_torch` is called once the script has imported PyTorch."""
    path = os.path.abspath(argv[0])
    code = _read(path, argv[0])
    sys.argv = argv
    sys.path[0] = os.path.dirname(os.path.realpath(path))
    only = loop and _resolve(loop)
    listener = Listener(path, only, limit, allowed, on_torch)
    setattr(builtins, instrument.LISTENER, listener)
    sys.meta_path.insert(0, instrument.Importer(lambda file: only is not None and file == only.file, listener.open))
    if "torch" in sys.modules:
        listener.open()
    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))

    module = types.ModuleType("__main__")
    loader = importlib.machinery.SourceFileLoader("__main__", path)
    vars(module).update(__file__=path, __loader__=loader, __builtins__=builtins, __cached__=None)
    setattr(module, instrument.LISTENER, listener)
    sys.modules["leakloop.__started__"], sys.modules["__main__"] = sys.modules["__main__"], module
    process = os.getpid()
    ending: BaseException | None = None
    with listener.stack:
        try:
            exec(code, vars(module))
        except BaseException as error:
            ending = error
        if os.getpid() != process:  # a fork of the script's
            sys.exit(_exit_code(ending) if ending is not None else 0)
        listener.session = None
        result = Outcome(message="the script did not import PyTorch")
        if listener.watcher is not None:
            result = classify(listener.watcher.evidence(ending))
    exit_code = _exit_code(ending) if ending is not None else 0
    if isinstance(ending, Exception):
        result.verdict, result.error = "error", _describe(ending, result.loop)
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    return result, exit_code
