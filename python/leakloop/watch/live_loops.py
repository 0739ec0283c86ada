"""Follows the loops of code that is already compiled, and so cannot be instrumented, by the lines that it runs."""

from __future__ import annotations

import ast
import functools
import sys
import types
from typing import NamedTuple

from leakloop.memory.site import Site
from leakloop.watch import instrument, lines
from leakloop.watch.session import Session
from leakloop.watch.source import AnyLoop

EXPRESSIONS = {"<lambda>", "<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>"}
"""In a loop's header, these run on that line in a frame of their own."""


class Span(NamedTuple):
    header: int
    body: int
    """The first line of the body, which is the header's if the loop is written on one line."""
    end: int


def _is_ambiguous(loop: AnyLoop) -> bool:
    """From Python 3.12 on, each round of a comprehension looks like an iteration of a loop on the same line."""
    has_comprehension = any(isinstance(each, ast.comprehension) for each in ast.walk(loop))
    return sys.version_info >= (3, 12) and loop.body[0].lineno == loop.lineno and has_comprehension


@functools.lru_cache(maxsize=256)
def _spans(file: str) -> dict[int, Span]:
    loops = (each for each in instrument.loops_that_tick(file) if not _is_ambiguous(each))
    return {each.lineno: Span(each.lineno, each.body[0].lineno, each.body[-1].end_lineno or 0) for each in loops}


class Position(NamedTuple):
    """Of a frame that is in loops."""

    loops: list[Span]
    line: int


class LiveLoops:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._positions: dict[int, Position] = {}
        self._listener = session.shield(self._on_event)

    def __enter__(self) -> LiveLoops:
        """Under a debugger or a coverage tool, loops are heard only through their forward and backward passes."""
        if lines.is_available():
            lines.subscribe(self._listener)
        return self

    def __exit__(self, *_: object) -> None:
        lines.unsubscribe(self._listener)

    def _on_event(self, frame: types.FrameType, event: str) -> None:
        file, line = frame.f_code.co_filename, frame.f_lineno
        before, span = self._positions.get(id(frame)), _spans(file).get(line)
        if not (before or span) or event == "exception" or frame.f_code.co_name in EXPRESSIONS:
            return
        loops = before.loops if before else []
        while loops and (event == "return" or not loops[-1].header <= line <= loops[-1].end):
            self._session.leave(Site(file, loops.pop().header))
        if event == "line" and span is not None:
            if before is None or span not in loops:
                loops.append(span)
                self._session.enter(Site(file, line))
            elif before.line >= span.body:
                self._session.tick(Site(file, line))
        if loops:
            self._positions[id(frame)] = Position(loops, line)
        else:
            self._positions.pop(id(frame), None)
