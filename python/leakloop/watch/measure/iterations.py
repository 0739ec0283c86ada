"""Tells when the job enters a loop, ends an iteration and leaves, from the lines that it runs. Its code is untouched.

The lines come from `sys.monitoring`, or before Python 3.12 from a trace function."""

from __future__ import annotations

import contextlib
import dis
import sys
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from leakloop.memory.site import Site
from leakloop.watch.facts import spans
from leakloop.watch.facts.source import is_user_file
from leakloop.watch.measure import lines, roots
from leakloop.watch.measure.shield import Shield, never_compiled, without_compiler

YIELDS = {dis.opmap.get(name) for name in ("YIELD_VALUE", "YIELD_FROM")}
FREE_TOOL_IDS = (4, 3)
"""Python reserves the others for debuggers, coverage tools, profilers and optimizers."""

monitoring: Any = getattr(sys, "monitoring", None)


class Listener(NamedTuple):
    enter: Callable[[Site], object]
    tick: Callable[[Site], object]
    leave: Callable[[Site], object]


class _Position:
    """Of a frame that runs code with loops."""

    __slots__ = ("code", "line", "loops", "table", "thread")

    def __init__(self, code: types.CodeType, table: spans.Table) -> None:
        self.code, self.table, self.thread = code, table, threading.get_ident()
        self.loops: tuple[spans.Span, ...] = ()
        self.line = 0


_listeners: list[Listener] = []
_positions: dict[int, _Position] = {}
_files: set[str] = set()
"""These are followed although they are not the user's."""
_entered: set[Site] = set()
_follower: lines.Follower | None = None
_tool: int | None = None


@without_compiler
def _table_of(code: types.CodeType) -> spans.Table | None:
    return spans.of(code) if is_user_file(code.co_filename) or code.co_filename in _files else None


@without_compiler
def _change_loops(position: _Position, loops: tuple[spans.Span, ...], frame: types.FrameType | None = None) -> None:
    before, position.loops = position.loops, loops
    for listener in tuple(_listeners):
        for span in reversed(before):
            if span not in loops:
                listener.leave(span.site)
        for span in loops:
            if span not in before:
                listener.enter(span.site)
    if _follower is not None and frame is not None and loops and loops[-1].site not in _entered:
        _entered.add(loops[-1].site)
        _follower.note_loop(frame)


@never_compiled
def _on_line(frame: types.FrameType, line: int) -> None:
    position = _positions.get(id(frame))
    if position is None or position.code is not frame.f_code:
        if (table := _table_of(frame.f_code)) is None:
            return
        position = _positions[id(frame)] = _Position(frame.f_code, table)
    before, last_line, position.line = position.loops, position.line, line
    loops = position.table.get(line, ())
    if loops is not before:
        _change_loops(position, loops, frame)
    if loops and line <= loops[-1].header_end and last_line >= loops[-1].body and len(before) >= len(loops):
        if before[len(loops) - 1] is loops[-1]:
            for listener in tuple(_listeners):
                listener.tick(loops[-1].site)


@never_compiled
def _on_end(key: int) -> None:
    if position := _positions.pop(key, None):
        _change_loops(position, ())


@never_compiled
def _on_traced(frame: types.FrameType, event: str) -> None:
    if event == "line":
        _on_line(frame, frame.f_lineno)
    elif event == "return":
        # A coroutine also "returns" whenever it waits. Before Python 3.11, it has then stepped back one instruction.
        code, at = frame.f_code, frame.f_lasti
        if not code.co_flags & lines.RESUMABLE or YIELDS.isdisjoint(code.co_code[at : at + 3 : 2]):
            _on_end(id(frame))


@never_compiled
def _monitor_start(code: types.CodeType, _: int) -> Any:
    if _table_of(code):
        events = monitoring.events
        monitoring.set_local_events(_tool, code, events.LINE | events.JUMP | events.PY_RETURN)
    return monitoring.DISABLE


@never_compiled
def _monitor_line(_: types.CodeType, line: int) -> None:
    _on_line(sys._getframe(1), line)


@never_compiled
def _monitor_jump(code: types.CodeType, start: int, end: int) -> Any:
    """A loop on one line jumps back without coming to a new line."""
    frame = sys._getframe(1)
    if end > start or frame.f_lineno != next(line for first, last, line in code.co_lines() if first <= end < last):
        return monitoring.DISABLE
    return _on_line(frame, frame.f_lineno)


@never_compiled
def _monitor_end(*_: object) -> None:
    _on_end(id(sys._getframe(1)))


def _start_monitoring() -> bool:
    global _tool
    if monitoring is not None and _tool is None:
        _tool = next((each for each in FREE_TOOL_IDS if monitoring.get_tool(each) is None), None)
        if _tool is not None:
            monitoring.use_tool_id(_tool, "leakloop")
    if _tool is not None:
        _register_callbacks(is_on=True)
        for frame in roots.running_frames():
            _monitor_start(frame.f_code, 0)
    return _tool is not None


def _register_callbacks(is_on: bool) -> None:
    events = monitoring.events
    callbacks = {events.PY_START: _monitor_start, events.LINE: _monitor_line, events.JUMP: _monitor_jump}
    for event, callback in {**callbacks, events.PY_RETURN: _monitor_end, events.PY_UNWIND: _monitor_end}.items():
        monitoring.register_callback(_tool, event, callback if is_on else None)
    monitoring.set_events(_tool, (events.PY_START | events.PY_UNWIND) * is_on)


def _adopt_running_frames() -> None:
    frames = list(roots.running_frames())
    running, thread = set(map(id, frames)), threading.get_ident()
    for key, position in list(_positions.items())[::-1]:
        if position.thread == thread and key not in running and not position.code.co_flags & lines.RESUMABLE:
            _on_end(key)
    for frame in reversed(frames):
        if table := _table_of(frame.f_code):
            position = _positions.setdefault(id(frame), _Position(frame.f_code, table))
            position.line = frame.f_lineno
            _change_loops(position, table.get(frame.f_lineno, ()), frame)


def catch_up() -> None:
    """Call this wherever the job is heard from, in case it has come to a loop while tracing was suspended."""
    if _follower is not None and lines.has_missed_a_loop():
        _entered.clear()
        _follower.note_loop(next(each for each in roots.running_frames() if _table_of(each.f_code)))
        _adopt_running_frames()
        lines.resume()


def _subscribe(listener: Listener, also: str | None) -> None:
    global _follower
    _files.update(filter(None, [also]))
    if not _listeners:
        if not _start_monitoring() and lines.is_available():
            _follower = lines.Follower(_table_of, _on_traced, _files)
            lines.follow(_follower)
        _adopt_running_frames()
    _listeners.append(listener)


def _unsubscribe(listener: Listener) -> None:
    global _follower
    _listeners.remove(listener)
    if _listeners:
        return
    _positions.clear()
    _entered.clear()
    if _tool is not None:
        _register_callbacks(is_on=False)
    elif _follower is not None:
        _follower = None
        lines.follow(None)


@contextlib.contextmanager
def following(listener: Listener, shield: Shield, also: str | None = None) -> Iterator[None]:
    """A loop that is already running is announced by its next iteration. `also` is a library's file to follow.

    Before Python 3.12, nothing is announced while a debugger or a coverage tool has the trace function."""
    shielded = Listener(*map(shield, listener))
    _subscribe(shielded, also)
    try:
        yield
    finally:
        _unsubscribe(shielded)
