"""Tells listeners of the lines that the job runs. A thread has only one trace function, which they share.

Tracing slows all Python code, also a library's. So while only loops are followed, it is suspended during those calls
into a library that have proved long and have led to no loop."""

from __future__ import annotations

import collections
import functools
import inspect
import sys
import threading
import traceback
import types
from collections.abc import Callable, Iterable
from typing import Any, Optional

from leakloop.memory.signals import PACKAGE
from leakloop.watch.facts.source import is_user_file
from leakloop.watch.measure import roots
from leakloop.watch.measure.shield import AtReturn, never_compiled

Listener = Callable[[types.FrameType, str], None]
"""It gets the frame, and "line", "return" or "exception"."""
CallSite = Optional[tuple[str, int, int]]

CALLS_BETWEEN_LOOKS = 500
LOOKS_TO_SUSPEND = 8
RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR

_gettrace = sys.gettrace
_listeners: list[Listener] = []
"""These hear of every line of the user's files."""
_follower: Follower | None = None


@never_compiled
def _call_site(caller: types.FrameType | None) -> CallSite:
    return caller and (caller.f_code.co_filename, caller.f_code.co_firstlineno, caller.f_lasti)


class _Resumer(AtReturn):
    def __init__(self, site: CallSite) -> None:
        super().__init__(functools.partial(_resume_on, threading.get_ident(), site))


@never_compiled
def _resume_on(thread: int, site: CallSite) -> None:
    if _follower is None:
        return
    if _call_site(sys._getframe(1).f_back) != site:
        # The frame has outlived its call, as in a traceback, so the lines since the call went unheard.
        _follower.never_suspend([site])
    if thread == threading.get_ident() and _gettrace() is None:
        sys.settrace(_on_call)


class Follower:
    """It hears of the lines of code that has loops."""

    def __init__(self, has_loops: Callable[[types.CodeType], object], listener: Listener, files: set[str]) -> None:
        """`files` are followed although they are not the user's."""
        self.has_loops = has_loops
        self.listener = listener
        self.files = files
        self.calls_left = CALLS_BETWEEN_LOOKS
        self.quiet: set[CallSite] = set()
        self._hosts: set[CallSite] = set()
        self._looks: collections.Counter[CallSite] = collections.Counter()

    def is_followed(self, frame: types.FrameType) -> bool:
        return is_user_file(file := frame.f_code.co_filename) or file in self.files

    def note_loop(self, frame: types.FrameType) -> None:
        """The calls that have led to this frame's loop are never suspended again."""
        self.never_suspend(_call_site(each.f_back) for each, _ in traceback.walk_stack(frame))

    @never_compiled
    def never_suspend(self, sites: Iterable[CallSite]) -> None:
        self._hosts.update(sites)
        self.quiet -= self._hosts

    @never_compiled
    def look(self, frame: types.FrameType) -> None:
        """Finds the call into a library that the time is going to."""
        self.calls_left = CALLS_BETWEEN_LOOKS
        while (caller := frame.f_back) and not (
            self.is_followed(caller) or caller.f_code.co_filename.startswith(PACKAGE)
        ):
            frame = caller
        site = _call_site(frame.f_back)
        self._looks[site] += 1
        if self._looks[site] >= LOOKS_TO_SUSPEND and site not in self._hosts:
            self.quiet.add(site)
            _suspend_during(frame)


@never_compiled
def _suspend_during(frame: types.FrameType) -> None:
    """Suspending while a resumer dies would make a new one each time."""
    if not _listeners and not frame.f_code.co_flags & RESUMABLE and frame.f_code is not AtReturn.__del__.__code__:
        if type(frame.f_trace) is not _Resumer:  # One that was replaced would seem to have outlived its call.
            frame.f_trace = _Resumer(_call_site(frame.f_back))
        sys.settrace(None)


@never_compiled
def _on_call(frame: types.FrameType, event: str, _: object) -> Any:
    file, follower = frame.f_code.co_filename, _follower
    if follower is None:
        if not _listeners:
            sys.settrace(None)
        return _on_event if is_user_file(file) else None
    if is_user_file(file) or file in follower.files:
        return _on_event if _listeners or follower.has_loops(frame.f_code) else None
    follower.calls_left -= 1
    caller = frame.f_back
    if caller is not None and is_user_file(caller.f_code.co_filename) and _call_site(caller) in follower.quiet:
        _suspend_during(frame)
    elif follower.calls_left <= 0:
        follower.look(frame)
    return None


@never_compiled
def _on_event(frame: types.FrameType, event: str, _: object) -> Any:
    if _listeners and is_user_file(frame.f_code.co_filename):
        for listener in tuple(_listeners):
            listener(frame, event)
    if _follower is not None:
        _follower.listener(frame, event)


def _gettrace_of_the_job() -> Any:
    """A job that saw a trace function would think itself under a debugger."""
    return None if _gettrace() is _on_call else _gettrace()


def is_available() -> bool:
    """A debugger or a coverage tool has a trace function of its own."""
    return _gettrace() in (None, _on_call)


def is_traced() -> bool:
    return bool(_listeners)


def has_missed_a_loop() -> bool:
    """Whether code with loops is running on this thread while tracing is off."""
    if _follower is None or _gettrace() is not None:
        return False
    frame: types.FrameType | None = sys._getframe(1)  # This one's own would be a cycle, if the search ended there.
    while frame is not None and type(frame.f_trace) is not _Resumer:
        if _follower.is_followed(frame) and _follower.has_loops(frame.f_code):
            return True
        frame = frame.f_back
    return False


def resume() -> None:
    """Traces this thread, with the frames that are already running."""
    for frame in roots.running_frames():
        if is_user_file(frame.f_code.co_filename) or (_follower is not None and _follower.is_followed(frame)):
            frame.f_trace = _on_event
    sys.settrace(_on_call)


def _stop_if_unwanted() -> None:
    if not _listeners and _follower is None and _gettrace() is _on_call:
        sys.settrace(None)
        for frame in roots.user_frames():
            frame.f_trace = None


def subscribe(listener: Listener) -> None:
    _listeners.append(listener)
    resume()


def unsubscribe(listener: Listener) -> None:
    if listener in _listeners:
        _listeners.remove(listener)
    _stop_if_unwanted()


def follow(follower: Follower | None) -> None:
    """It holds for this thread and for those that are started from now on. None ends it."""
    global _follower
    _follower = follower
    sys.gettrace = _gettrace_of_the_job if follower else _gettrace
    threading.settrace(follower and _on_call)  # type: ignore[arg-type]
    resume() if follower else _stop_if_unwanted()
