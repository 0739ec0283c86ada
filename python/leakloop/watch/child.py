"""Attaches a Python that the job has started. startup/sitecustomize.py calls this before anything else runs."""

from __future__ import annotations

import atexit
import importlib.abc
import importlib.machinery
import os
import sys
import types
from typing import Any

from leakloop.watch import instrument
from leakloop.watch.attachment import Attachment
from leakloop.watch.ending import exit_code
from leakloop.watch.job import Job
from leakloop.watch.report import Subject
from leakloop.watch.script import run_as_main


class _ScriptRunner(importlib.abc.PathEntryFinder):
    """Python compiles a script by itself, with no loader in which its loops could be instrumented. But it first asks
    `sys.path_hooks` whether the script is a folder or an archive, and if so runs the `__main__` that is in there."""

    def __init__(self, code: types.CodeType, attachment: Attachment) -> None:
        self._code = code
        self._attachment = attachment

    def claim(self, path: str) -> _ScriptRunner:
        if os.path.abspath(path) != self._code.co_filename:
            raise ImportError
        sys.path_hooks.remove(self.claim)
        return self

    def find_spec(self, name: str, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        loader: Any = types.SimpleNamespace(
            get_code=lambda name: compile(f"{instrument.LISTENER}.run()", __file__, "exec")
        )
        return importlib.machinery.ModuleSpec(name, loader) if name == "__main__" else None

    def run(self) -> None:
        del sys.path_importer_cache[sys.path.pop(0)]
        if not getattr(sys.flags, "safe_path", False):
            sys.path.insert(0, os.path.dirname(os.path.realpath(self._code.co_filename)))
        try:
            run_as_main(self._code, self._attachment)
        except (Exception, KeyboardInterrupt) as error:
            self._attachment.end_as_child(error)
            sys.exit(exit_code(error))


def _read_script(path: str) -> types.CodeType | None:
    """If this is no file of source, Python deals with it."""
    try:
        with open(path, "rb") as file:
            return instrument.compile_ticking(file.read(), path)
    except (OSError, SyntaxError, ValueError):
        return None


def attach() -> None:
    job = Job.inherited()
    path = os.path.abspath(sys.argv[0]) if os.path.isfile(sys.argv[0]) and not sys.argv[0].startswith("-") else None
    attachment = Attachment(job, Subject(sys.argv[0], path, job.command))
    atexit.register(attachment.end_as_child)
    if code := path and _read_script(path):
        runner = _ScriptRunner(code, attachment)
        vars(attachment)["run"] = runner.run
        sys.path_hooks.insert(0, runner.claim)
    attachment.install()
