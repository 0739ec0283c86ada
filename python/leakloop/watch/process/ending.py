"""How a script has ended: its exit code, its traceback, and the error in its report."""

from __future__ import annotations

import atexit
import os
import signal
import sys
import threading
import traceback
import types

from leakloop.memory.signals import PACKAGE
from leakloop.memory.site import Site
from leakloop.watch.facts import source
from leakloop.watch.verdict.classify import Outcome


def _without_our_frames(error: BaseException) -> BaseException:
    frames = []
    entry = error.__traceback__
    while entry is not None:
        if not entry.tb_frame.f_code.co_filename.startswith(PACKAGE):
            frames.append(entry)
        entry = entry.tb_next
    rest = None
    for each in reversed(frames):
        rest = types.TracebackType(rest, each.tb_frame, each.tb_lasti, each.tb_lineno)
    return error.with_traceback(rest)


def exit_code(ending: BaseException | None) -> int:
    """Prints what Python would."""
    if ending is None:
        return 0
    if isinstance(ending, SystemExit):
        if ending.code is None or isinstance(ending.code, int):
            return ending.code or 0
        print(ending.code, file=sys.stderr)
        return 1
    sys.excepthook(type(ending), _without_our_frames(ending), ending.__traceback__)
    return 128 + signal.SIGINT if isinstance(ending, KeyboardInterrupt) else 1


def wait_for_threads() -> None:
    """This is the first thing that Python does when it exits."""
    threading._shutdown()  # type: ignore[attr-defined]


def wait_for_children() -> None:
    """`multiprocessing` joins its children in an exit handler, and they may be waiting for another to stop them."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing is not None and not all(child.daemon for child in multiprocessing.active_children()):
        atexit._run_exitfuncs()


def with_error(result: Outcome, ending: BaseException | None) -> Outcome:
    if not isinstance(ending, Exception):
        return result
    sites = [Site(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(ending.__traceback__)]
    sites = [each for each in sites if not each.file.startswith(PACKAGE)]
    site = next((each for each in reversed(sites) if source.is_user_file(each.file)), None)
    loop = result.loop
    is_inside = loop is not None and (loop.runs == 0 or any(source.is_in_loop(each, loop.site) for each in sites))
    result.verdict = "error"
    result.error = {
        "file": site and site.file,
        "line": site and site.line,
        "iteration": loop.iterations if loop is not None and is_inside else None,
        "raised_in": next((each._asdict() for each in sites[::-1] if f"{os.sep}torch{os.sep}" not in each.file), None),
        "type": type(ending).__name__,
        "message": str(ending).strip().split("\n")[0],
    }
    return result
