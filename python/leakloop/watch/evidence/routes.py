"""Learns which line keeps memory, by looking after each line at the objects between a holder and its growth."""

from __future__ import annotations

from typing import Any, NamedTuple

import torch

from leakloop.memory.census import Census, Node, grad_of, history_of, storage_of
from leakloop.memory.links import CONTAINERS, attribute_links, follow, is_tensor, links_of
from leakloop.memory.ownership import Reach
from leakloop.memory.site import Site
from leakloop.watch.evidence import fate
from leakloop.watch.evidence.causes import CACHE
from leakloop.watch.facts import source
from leakloop.watch.facts.finding import Finding, GraphUsage
from leakloop.watch.measure import roots

MAX_ENTRIES_TO_COUNT = 2000


class State(NamedTuple):
    """Of the objects along a route."""

    identities: list[int]
    size: int
    """The entries of containers, the attributes of objects and the bytes of tensors."""
    nodes: int
    """Behind the tensors, of those that were made during the trace."""


class Route:
    def __init__(self, finding: Finding, census: Census, extra: dict[str, object], time: int) -> None:
        self.finding = finding
        self.keeper: Site | None = None
        self._route = finding.route
        self._census = census
        self._extra = extra
        self._started = time
        self._has_tied_graph = False
        self._state = self._probe()

    def look_after(self, line: Site) -> None:
        """The first line that adds along the route keeps the memory; or else the last that ties more graph to it.

        A line that only changes the tensor in place does not displace one that has done so by an assignment."""
        if self.keeper is not None and not self._has_tied_graph:
            return
        before, after = self._state, self._probe()
        self._state = after
        if before is None or after is None:  # A variable of a function that is not running has no state.
            return
        ties_graph = after.nodes > before.nodes
        displaces = ties_graph and (self._assigns(line) or not (self._has_tied_graph and self._assigns(self.keeper)))
        if (before.identities != after.identities or before.size < after.size) and (self.keeper is None or displaces):
            self.keeper, self._has_tied_graph = line, ties_graph

    def follow_new_entries(self) -> None:
        """Call this before a backward pass, to learn whether that goes through what the container has just got."""
        self.finding.entry_fate = self.finding.entry_fate or GraphUsage()
        holder = self._start()
        for index, step in enumerate(self._route[1:], 1):
            if index > self.finding.named_from and step[0] == "item" and not isinstance(step[1], str):
                break
            holder = None if holder is None else follow(holder, *step)
        entries = Reach()
        entries.spread(links_of(holder), lambda link: link.kind == "item")
        with torch._C.DisableTorchFunction():
            nodes = filter(None, map(history_of, filter(is_tensor, entries.objects())))
            new = [each for each in nodes if (birth := self._census.birth_of(each)) is None or birth.site]
        fate.follow(new[::-1], self.finding.entry_fate)

    def _start(self) -> Any:
        name = self._route[0][1]
        return self._extra[name] if name in self._extra else roots.value_of(name)

    def _assigns(self, line: Site | None) -> bool:
        return line is not None and any(source.assigns(name, line) for name in self.finding.names()[-1:])

    def _probe(self) -> State | None:
        thing = self._start()
        if thing is None:
            return None
        identities, size, histories = [], 0, []
        for step in [*self._route[1:], None]:
            if thing is None:
                break
            if issubclass(type(thing), CONTAINERS):
                size += len(thing)
                if type(thing) is list and len(thing) < MAX_ENTRIES_TO_COUNT:  # filled in, rather than appended to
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
