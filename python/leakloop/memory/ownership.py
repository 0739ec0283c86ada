"""Who holds the tensors and nodes that have outlived their iteration.

Everything here refers to live objects, so it is used and dropped within one call."""

from __future__ import annotations

import gc
import sys
import types
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any, Callable

from leakloop.memory.links import Link, links_of


class Reach:
    """A breadth-first search that remembers how it came to each object."""

    def __init__(self, links: Callable[[Any], Iterable[Link]] = links_of) -> None:
        self._links = links
        self._arrivals: dict[int, tuple[int | None, Link]] = {}

    def __contains__(self, thing: object) -> bool:
        return id(thing) in self._arrivals

    def __len__(self) -> int:
        return len(self._arrivals)

    def arrivals(self) -> Iterable[tuple[int | None, Link]]:
        """Each with the id of its holder, which comes before it."""
        return self._arrivals.values()

    def link_to(self, thing: object) -> Link:
        return self._arrivals[id(thing)][1]

    def objects(self) -> list[Any]:
        return [link.target for _, link in self._arrivals.values()]

    def spread(
        self, starts: Iterable[Link], admits: Callable[[Link], bool], goal: object = None, late: tuple[type, ...] = ()
    ) -> None:
        """Over all that is not yet reached, or until `goal` is. Objects of the `late` types are opened last."""
        queue: deque[Any] = deque()
        deferred: deque[Any] = deque()

        def arrive(holder: int | None, links: Iterable[Link]) -> None:
            for link in links:
                if id(link.target) not in self._arrivals and admits(link):
                    self._arrivals[id(link.target)] = (holder, link)
                    (deferred if issubclass(type(link.target), late) else queue).append(link.target)

        arrive(None, starts)
        while (queue or deferred) and (goal is None or goal not in self):
            thing = (queue or deferred).popleft()
            arrive(id(thing), self._links(thing))

    def path_to(self, thing: object) -> list[Link]:
        path = []
        key: int | None = id(thing)
        while key is not None:
            key, link = self._arrivals[key]
            path.append(link)
        return path[::-1]


def is_data(link: Link) -> bool:
    """Modules and classes lead to the whole interpreter."""
    return not issubclass(type(link.target), (types.ModuleType, type))


def climb(ids: Iterable[int], objects: list[Any]) -> tuple[set[int], list[Any]]:
    """The ids of all `objects` that lead to those, up to a module's variables; and the ones that none of them holds.

    Only what the collector sees is followed, which is quick enough for a whole heap."""
    holders: dict[int, list[int]] = defaultdict(list)
    for each in objects:
        key = id(each)
        for held in filter(gc.is_tracked, gc.get_referents(each)):
            holders[id(held)].append(key)
    modules = {id(vars(each)) for each in list(sys.modules.values()) if type(each) is types.ModuleType}
    pending = list(ids)
    above = set(pending)
    for key in pending:
        fresh = set(holders[key]) - above - modules
        above |= fresh
        pending += fresh
    return above, [each for each in objects if id(each) in above and not holders[id(each)]]


class Region(Reach):
    """All that can be reached from some objects. It keeps the links, to say how those objects hold each other."""

    def __init__(self, starts: Iterable[Any], admits: Callable[[Link], bool]) -> None:
        links: dict[int, list[Link]] = {}
        super().__init__(lambda thing: links.setdefault(id(thing), list(links_of(thing))))
        self.spread((Link("member", None, each) for each in starts), admits)
        self._within = {key: [link for link in found if link.target in self] for key, found in links.items()}
        self._holders: dict[int, list[Any]] = {key: [] for key in links}
        for holder in self.objects():
            for link in self._within[id(holder)]:
                self._holders[id(link.target)].append(holder)

    def cycles_above(self, things: list[Any]) -> Iterator[list[Link]]:
        """Cycles that hold up `things`, each the shortest through one of its objects.

        The last link of a cycle leads to the holder of its first."""
        candidates = self._leading_to_cycles()
        seen = set(map(id, things))
        for thing in things:
            above = [thing]
            for start in above:
                reach = Reach(lambda each: self._within[id(each)])
                if id(start) in candidates:
                    reach.spread(self._within[id(start)], lambda link: id(link.target) in candidates, goal=start)
                if start in reach:
                    yield reach.path_to(start)
                    break
                fresh = {id(holder): holder for holder in self._holders[id(start)] if id(holder) not in seen}
                seen.update(fresh)
                above += fresh.values()

    def _leading_to_cycles(self) -> set[int]:
        """Removes the objects that hold nothing, again and again. What is left can reach a cycle."""
        remaining = {key: len(found) for key, found in self._within.items()}
        ends = [key for key, count in remaining.items() if count == 0]
        for end in ends:
            for holder in self._holders[end]:
                remaining[id(holder)] -= 1
                if remaining[id(holder)] == 0:
                    ends.append(id(holder))
        return remaining.keys() - ends
