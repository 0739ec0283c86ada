"""Who holds the tensors and nodes that have outlived their iteration.

Everything here refers to live objects, so it is used and dropped within one call."""

from __future__ import annotations

import types
from collections import deque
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

    def objects(self) -> list[Any]:
        return [link.target for _, link in self._arrivals.values()]

    def spread(self, starts: Iterable[Link], admits: Callable[[Link], bool], goal: object = None) -> None:
        """Over all that is not yet reached, or until `goal` is."""
        queue: deque[Any] = deque()

        def arrive(holder: int | None, links: Iterable[Link]) -> None:
            for link in links:
                if id(link.target) not in self._arrivals and admits(link):
                    self._arrivals[id(link.target)] = (holder, link)
                    queue.append(link.target)

        arrive(None, starts)
        while queue and (goal is None or goal not in self):
            thing = queue.popleft()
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


def cycles_above(things: list[Any], suspects: list[Any]) -> Iterator[list[Link]]:
    """Cycles that hold up `things`, each the shortest through one of its objects. `suspects` are all that nothing
    else reaches. The last link of a cycle leads to the holder of its first."""
    links = {id(each): list(links_of(each)) for each in suspects}
    holders: dict[int, list[Any]] = {key: [] for key in links}
    for holder in suspects:
        links[id(holder)] = [link for link in links[id(holder)] if id(link.target) in holders]
        for link in links[id(holder)]:
            holders[id(link.target)].append(holder)
    # What holds nothing is on no cycle, and neither is what holds only that.
    remaining = {key: len(found) for key, found in links.items()}
    ends = [key for key, count in remaining.items() if count == 0]
    for end in ends:
        for holder in holders[end]:
            remaining[id(holder)] -= 1
            if remaining[id(holder)] == 0:
                ends.append(id(holder))

    seen = set(map(id, things))
    for thing in things:
        above = [thing]
        for candidate in above:
            reach = Reach(lambda each: links[id(each)])
            if remaining[id(candidate)]:
                reach.spread(links[id(candidate)], lambda link: remaining[id(link.target)] > 0, goal=candidate)
            if candidate in reach:
                yield reach.path_to(candidate)
                break
            fresh = {id(holder): holder for holder in holders[id(candidate)] if id(holder) not in seen}
            seen.update(fresh)
            above += fresh.values()
