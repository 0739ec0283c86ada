"""Runs a script or a module in this process as `python` would, and watches it."""

from __future__ import annotations

import builtins
import contextlib
import importlib.machinery
import importlib.util
import os
import signal
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any, Callable

from leakloop.memory.site import Site
from leakloop.reporting.record import Refusal
from leakloop.watch.answer.report import Subject
from leakloop.watch.facts import forks, overlay, source
from leakloop.watch.process.attachment import Abrupt, Attachment, Enough
from leakloop.watch.process.ending import exit_code, wait_for_children, wait_for_threads
from leakloop.watch.process.job import Job
from leakloop.watch.verdict.classify import Outcome


def resolve(wanted: Site) -> Site:
    """The loop at or around a line. The file may also be named from anywhere on the import path."""
    candidates = (os.path.abspath(os.path.join(folder, wanted.file)) for folder in ["", *sys.path])
    file = next(filter(os.path.isfile, candidates), None)
    if file is None:
        raise Refusal(f"--loop: there is no file {wanted.file}")
    loop = source.loop_around(Site(file, wanted.line))
    if loop is None:
        raise Refusal(f"--loop: line {wanted.line} of {wanted.file} is in no `for` or `while` loop")
    return Site(file, loop.lineno)


def _read(path: str, name: str) -> types.CodeType:
    try:
        return overlay.compiled(path)
    except OSError as error:
        raise Refusal(f"{name}: cannot read the file: {error.strerror}") from error
    except SyntaxError as error:
        raise Refusal(f"{name}:{error.lineno or 1}:{error.offset or 1}: syntax error: {error.msg}") from error
    except ValueError as error:
        raise Refusal(f"{name}:1:1: this is not Python source: {error}") from error


def _find_module(name: str) -> importlib.machinery.ModuleSpec:
    """This imports the packages that the module is in."""
    try:
        spec = importlib.util.find_spec(name)
    except ModuleNotFoundError as error:
        if not name.startswith(f"{error.name}."):  # The package is there, and what it imports is not.
            raise
        spec = None
    if spec is None:
        raise Refusal(f"-m: there is no module {name}")
    return _find_module(f"{name}.__main__") if spec.submodule_search_locations is not None else spec


def _run_as_main(code: types.CodeType, **attributes: Any) -> None:
    module = types.ModuleType("__main__")
    loader = importlib.machinery.SourceFileLoader("__main__", code.co_filename)
    vars(module).update({"__file__": code.co_filename, "__loader__": loader, "__cached__": None, **attributes})
    vars(module)["__builtins__"] = builtins
    sys.modules["leakloop.__started__"], sys.modules["__main__"] = sys.modules["__main__"], module
    exec(code, vars(module))


def _run_module(name: str, attachment: Attachment) -> None:
    spec: Any = _find_module(name)
    sys.argv[0] = attachment.subject.script = spec.origin
    attributes = {"__spec__": spec, "__package__": spec.parent, "__loader__": spec.loader}
    _run_as_main(spec.loader.get_code(spec.name), **attributes)


@contextlib.contextmanager
def _to_its_end() -> Iterator[None]:
    """A script that has ended well may have left its training to a thread."""
    try:
        yield
    except SystemExit as ending:
        if isinstance(ending, Enough) or ending.code not in (None, 0):
            raise
    wait_for_threads()


def run(
    argv: list[str], job: Job, on_torch: Callable[[], None] = lambda: None, abrupt: Abrupt | None = None
) -> tuple[Subject, Outcome, int]:
    """`argv` is a script or `-m` and a module, and then its arguments. The last result is its own exit code.

    `on_torch` is called once it has imported PyTorch."""
    module = argv[1] if argv[0] == "-m" else None
    subject = Subject(module or argv[0], None if module else os.path.abspath(argv[0]), job.command)
    code = _read(subject.script, argv[0]) if subject.script else None
    sys.argv = ["-m", *argv[2:]] if module else list(argv)
    sys.path[0] = os.path.dirname(os.path.realpath(subject.script)) if subject.script else os.getcwd()
    job.loop = job.loop and resolve(job.loop)
    job.bequeath()
    attachment = Attachment(job, subject, on_torch)
    attachment.install(abrupt)
    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
        forks.in_each_child(_forget_sigterm(signal.getsignal(signal.SIGTERM)))

    ending: BaseException | None = None
    try:
        with _to_its_end():
            if code is not None:
                _run_as_main(code)
            else:
                _run_module(subject.name, attachment)
    except Refusal:
        attachment.end(None)
        raise
    except BaseException as error:
        ending = error
    if os.getpid() != job.main_pid:  # a fork of the script's
        attachment.end_as_child(ending)
        sys.exit(exit_code(ending))
    result, code_at_exit = attachment.end(ending), exit_code(ending)
    if code_at_exit == 0 and not isinstance(ending, Enough):
        wait_for_children()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError, ValueError):
            stream.flush()
    return subject, result, code_at_exit


def _forget_sigterm(ours: object) -> Callable[[], None]:
    """A pool ends its workers with SIGTERM, and they must die of it as they would without us."""

    def forget() -> None:
        if signal.getsignal(signal.SIGTERM) is ours:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    return forget


def watch(
    argv: list[str],
    loop: Site | None,
    limit: int | None,
    allowed: Iterable[str],
    on_torch: Callable[[], None] = lambda: None,
) -> tuple[Outcome, int]:
    """Gives the outcome of this process alone, and the script's own exit code."""
    job = Job(argv, loop, limit, list(allowed))
    with job.running():
        _, result, code = run(argv, job, on_torch)
    return result, code
