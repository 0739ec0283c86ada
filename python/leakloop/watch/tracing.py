"""Follows the user's code line by line for an iteration or a few, to learn which line makes and which keeps."""

from __future__ import annotations

import collections
import gc
import sys
import types
from typing import Any

import torch

from leakloop.memory.census import Birth, Census, grad_of, history_of
from leakloop.memory.links import follow, is_tensor
from leakloop.memory.site import Site
from leakloop.watch import roots
from leakloop.watch.advice import CACHE
from leakloop.watch.finding import Finding
from leakloop.watch.source import is_user_file

MAX_LINES = 20_000
MAX_TENSORS_FOR_EACH_LINE = 2000


def can_trace() -> bool:
    """Not under a debugger or a coverage tool; and not with `torch.compile`, which would compile the tracer."""
    compiled = getattr(sys.modules.get("torch._dynamo.utils"), "counters", {}).get("stats")
    return sys.gettrace() is None and not compiled


class Tracer:
    def __init__(self, census: Census, time: int, finding: Finding, extra: dict[str, object], ticks: int) -> None:
        self.time = time
        self.ticks_left = ticks
        self.keeper: Site | None = None
        self.order: dict[Site, int] = {}
        """When each line last ran."""
        self._census = census
        self._extra = extra
        self._route = finding.route if finding.holder else ()
        self._lines = 0
        self._site: Site | None = None
        self._state = self._probe()

    def start(self) -> None:
        for frame in roots.running_frames():
            if is_user_file(frame.f_code.co_filename):
                self._site = self._site or Site(frame.f_code.co_filename, frame.f_lineno)
                frame.f_trace = self._on_event
        sys.settrace(self._on_call)

    def stop(self) -> None:
        sys.settrace(None)
        for frame in roots.running_frames():
            frame.f_trace = None
        roots.drop_snapshots()

    def is_done(self) -> bool:
        return self.ticks_left <= 0 or self.keeper is not None or self._lines > MAX_LINES

    def _on_call(self, frame: types.FrameType, event: str, _: object) -> Any:
        return self._on_event if self._lines <= MAX_LINES and is_user_file(frame.f_code.co_filename) else None

    def _on_event(self, frame: types.FrameType, event: str, _: object) -> Any:
        if self._lines > MAX_LINES:
            return None
        self.settle()
        now: types.FrameType | None = frame.f_back if event == "return" else frame
        while now is not None and not is_user_file(now.f_code.co_filename):
            now = now.f_back
        self._site = None if now is None else Site(now.f_code.co_filename, now.f_lineno)
        return self._on_event

    def settle(self) -> None:
        """Puts what has changed down to the line that was running."""
        if self._site is None:
            return
        self._lines += 1
        self.order[self._site] = self._lines
        now = Birth(self.time, self._site, self._lines)
        fresh = self._census.find_tensors(now)
        gc.freeze()
        self._census.count_nodes(now, None if len(self._census) <= MAX_TENSORS_FOR_EACH_LINE else fresh)
        if self.keeper is None and self._route:
            before, self._state = self._state, self._probe()
            # A variable of a function that is not running has no state.
            if before and self._state and (before[:-1] != self._state[:-1] or before[-1] < self._state[-1]):
                self.keeper = self._site

    def _probe(self) -> list[int]:
        """Numbers that change when something is added along the route: identities, and last a total length."""
        if not self._route:
            return []
        name = self._route[0][1]
        variables = roots.user_variables(in_modules=False)
        thing: Any = self._extra.get(name, next((link.target for link in variables if link.key == name), None))
        if thing is None:
            return []
        state, length = [], 0
        for step in [*self._route[1:], None]:
            if thing is None:
                break
            if issubclass(type(thing), (list, dict, set, collections.deque)):
                length += len(thing)
                if type(thing) is list and len(thing) < MAX_TENSORS_FOR_EACH_LINE:  # filled in, rather than appended to
                    length += sum(entry is not None for entry in thing)
            elif type(thing) is CACHE:
                length += thing.cache_info().currsize
            elif is_tensor(thing):
                with torch._C.DisableTorchFunction():
                    birth = self._census.birth_of(history_of(thing))
                    grad = grad_of(thing)
                    of_grad = self._census.birth_of(history_of(grad)) if grad is not None else None
                state += [hash(self._census.birth_of(thing)), hash(birth), hash(of_grad)]
            else:
                state.append(id(thing))
            if step is not None:
                thing = follow(thing, *step)
        return [*state, length]
