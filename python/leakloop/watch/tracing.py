"""Follows the user's code line by line for an iteration or a few, to learn which line makes and which keeps."""

from __future__ import annotations

import collections
import gc
import sys
import types
from typing import Any, NamedTuple

import torch

from leakloop.memory.census import Birth, Census, Node, grad_of, history_of, storage_of
from leakloop.memory.counters import counter
from leakloop.memory.links import attribute_links, follow, is_tensor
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


def line_of_survivors(marks: list[tuple[int, Site]]) -> Site | None:
    """The traced line whose allocations are still alive, whatever holds them. Asking is slow, so it bisects."""

    def alive(first: int, last: int) -> int:
        return counter().surviving(marks[first][0], marks[last][0]) or 0

    first, last = 0, len(marks) - 1
    while last - first > 1:
        middle = (first + last) // 2
        first, last = (first, middle) if alive(first, middle) >= alive(middle, last) else (middle, last)
    return marks[last][1] if first < last and alive(first, last) else None


class State(NamedTuple):
    """Of the objects along a route."""

    identities: list[int]
    size: int
    """The entries of containers, the attributes of objects and the bytes of tensors."""
    nodes: int
    """Behind the tensors, of those that were made during the trace."""


class Tracer:
    def __init__(self, census: Census, time: int, finding: Finding, extra: dict[str, object], ticks: int) -> None:
        self.time = time
        self.ticks_left = ticks
        self.keeper: Site | None = None
        self.order: dict[Site, int] = {}
        """When each line last ran."""
        self.marks: list[tuple[int, Site]] = []
        """The counter's mark at the end of each line."""
        self._census = census
        self._extra = extra
        self._route = finding.route if finding.holder else ()
        self._lines = 0
        self._site: Site | None = None
        self._keepers_nodes = 0
        self._started = time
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
        self.marks.append((counter().mark(), self._site))
        now = Birth(self.time, self._site, self._lines)
        fresh = self._census.find_tensors(now)
        gc.freeze()
        self._census.count_nodes(now, None if len(self._census) <= MAX_TENSORS_FOR_EACH_LINE else fresh)
        if self._route and (self.keeper is None or self._keepers_nodes > 0):
            before, self._state = self._state, self._probe()
            if before and self._state:  # a variable of a function that is not running has no state
                self._judge_line(before, self._state)

    def _judge_line(self, before: State, after: State) -> None:
        """The first line that adds along the route keeps the memory, unless a later one ties more graph to it."""
        nodes = after.nodes - before.nodes
        has_added = before.identities != after.identities or before.size < after.size
        if has_added and (self.keeper is None or nodes > self._keepers_nodes):
            self.keeper, self._keepers_nodes = self._site, nodes

    def _probe(self) -> State | None:
        if not self._route:
            return None
        name = self._route[0][1]
        thing: Any = self._extra[name] if name in self._extra else roots.value_of(name)
        if thing is None:
            return None
        identities, size, histories = [], 0, []
        for step in [*self._route[1:], None]:
            if thing is None:
                break
            if issubclass(type(thing), (list, dict, set, collections.deque)):
                size += len(thing)
                if type(thing) is list and len(thing) < MAX_TENSORS_FOR_EACH_LINE:  # filled in, rather than appended to
                    size += sum(entry is not None for entry in thing)
            elif type(thing) is CACHE:
                size += thing.cache_info().currsize
            elif is_tensor(thing):
                with torch._C.DisableTorchFunction():
                    grad = grad_of(thing)
                    histories = [history_of(thing), None if grad is None else history_of(grad)]
                    size += storage_of(thing)[1]
                identities += [hash(self._census.birth_of(each)) for each in [thing, *histories]]
            else:
                identities.append(id(thing))
                size += sum(1 for _ in attribute_links(thing))
            if step is not None:
                thing = follow(thing, *step)
        return State(identities, size, self._count_traced(histories))

    def _count_traced(self, pending: list[Node]) -> int:
        found = {}
        while pending:
            node = pending.pop()
            birth = self._census.birth_of(node)
            if birth and birth.site and birth.time >= self._started and id(node) not in found:
                found[id(node)] = node
                pending += [edge[0] for edge in node.next_functions]
        return len(found)
