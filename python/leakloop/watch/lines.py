"""Tells listeners of each line of the user's code. A thread has only one trace function, which they share."""

from __future__ import annotations

import sys
import types
from collections.abc import Callable
from typing import Any

from leakloop.watch import roots
from leakloop.watch.shield import never_compiled
from leakloop.watch.source import is_user_file

Listener = Callable[[types.FrameType, str], None]
"""It gets the frame, and "line", "return" or "exception"."""

_listeners: list[Listener] = []


@never_compiled
def _on_call(frame: types.FrameType, event: str, _: object) -> Any:
    if not _listeners:
        sys.settrace(None)
    return _on_event if is_user_file(frame.f_code.co_filename) else None


@never_compiled
def _on_event(frame: types.FrameType, event: str, _: object) -> Any:
    for listener in tuple(_listeners):
        listener(frame, event)
    return _on_event


def is_available() -> bool:
    """A debugger or a coverage tool has a trace function of its own."""
    return sys.gettrace() in (None, _on_call)


def is_traced() -> bool:
    return bool(_listeners)


def subscribe(listener: Listener) -> None:
    _listeners.append(listener)
    for frame in roots.user_frames():
        frame.f_trace = _on_event
    sys.settrace(_on_call)


def unsubscribe(listener: Listener) -> None:
    if listener in _listeners:
        _listeners.remove(listener)
    if not _listeners and sys.gettrace() is _on_call:
        sys.settrace(None)
        for frame in roots.user_frames():
            frame.f_trace = None
