"""Gets a last word in when the job ends its process with `os._exit`, or replaces it with `os.exec*`."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

exit_now, execve = os._exit, os.execve


class Program(NamedTuple):
    path: str
    arguments: list[str]
    environment: dict[str, str]


def _replace(name: str, wrapper: Callable[..., Any]) -> None:
    """Pickle looks a function up in the module that has defined it, so it must be the same there."""
    for module in (os, sys.modules[os.name]):
        setattr(module, name, functools.wraps(getattr(module, name))(wrapper))


def intercept(before_exit: Callable[[int], int], before_exec: Callable[[Program], Program]) -> None:
    """Each is given what the job has asked for, and returns what is done."""

    def exit_after_report(status: int) -> None:
        try:
            status = before_exit(status)
        finally:
            exit_now(status)

    def execve_after_report(path: Any, argv: Sequence[Any], env: Mapping[Any, Any]) -> None:
        # `execvp` tries each folder of the path in turn.
        if isinstance(path, int) or not argv or not (os.path.isfile(path) and os.access(path, os.X_OK)):
            execve(path, list(argv), env)
        environment = {os.fsdecode(name): os.fsdecode(value) for name, value in env.items()}
        execve(*before_exec(Program(os.fsdecode(path), list(map(os.fsdecode, argv)), environment)))

    _replace("_exit", exit_after_report)
    if os.name == "posix":
        _replace("execve", execve_after_report)
        _replace("execv", lambda path, argv: execve_after_report(path, argv, os.environ))
