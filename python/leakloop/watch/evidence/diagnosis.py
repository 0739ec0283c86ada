"""Examines the heap of a loop that seems to grow.

A survivor is a tensor or node from the middle of the history that is still alive. Whatever holds survivors of
many different iterations is the holder."""

from __future__ import annotations

import ast
import gc
import itertools
import re
import types
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Callable

import torch

from leakloop.memory.census import Birth, Census, is_node, storage_of
from leakloop.memory.links import CONTAINERS, Link, has_freed_its_tensors, is_tensor, links_of
from leakloop.memory.ownership import Reach, Region, climb, is_data
from leakloop.memory.site import Site
from leakloop.memory.wording import REPEATS, node_name, tensor_type, word_cycle, word_path
from leakloop.watch.evidence import causes, fate
from leakloop.watch.facts import source
from leakloop.watch.facts.finding import Cause, Finding, Found, Kept
from leakloop.watch.facts.loops import Loop
from leakloop.watch.measure import roots

MAX_ROUTE = 8
MAX_CYCLES = 20
MAX_HOLDERS = 8


def places_in(reach: Reach, joins_numbered: bool = True) -> dict[int, tuple[Any, ...]]:
    """For each object, its path up to the first container or graph: the same for all that lies behind that.

    Names that differ only in a number may be one place, as where a script makes up a name in each iteration."""
    places: dict[int, tuple[Any, ...]] = {}
    for holder, link in reach.arrivals():
        place = () if holder is None else places[holder]
        if place[-1:] != (...,) and len(place) < MAX_ROUTE:
            is_many = is_node(link.target) or link.kind in ("item", "member")
            name = str(link.key or link.kind)
            place = (*place, ... if is_many else re.sub(r"\d+", "#", name) if joins_numbered else name)
        places[id(link.target)] = place
    return places


def _grouped(things: Iterable[Any], places: dict[int, tuple[Any, ...]]) -> dict[Any, list[Any]]:
    groups = defaultdict(list)
    for thing in things:
        groups[places[id(thing)]].append(thing)
    return groups


def _cycle_finding(cycle: list[Link], closer: Site | None) -> Finding:
    return Finding(
        causes.of_cycle(cycle),
        is_cycle=True,
        chain=word_cycle(cycle),
        route=tuple((link.kind, link.key) for link in cycle),
        keeper=closer,
        closing_library=causes.library_of_cycle(cycle),
    )


class Examination:
    def __init__(self, census: Census, window: range, order: dict[Site, int], needed: int) -> None:
        """`order` says when each traced line ran. A holder must have survivors of `needed` different times."""
        self._census = census
        self._window = window
        self._order = order
        self._needed = needed
        self._births: dict[int, Birth] = {}
        self._held = Reach()
        self._allowed = Reach()
        self._carried = 0
        """How many of the first objects in `_held` are reached from variables that outlast an iteration."""
        older = (each for each in census.tensors() if (self._time_of(each) or 0) < window.start)
        self._old = {storage_of(each)[0] for each in older}

    def find_holder(self, variables: list[Link], temporaries: set[str], allowed: set[str]) -> Finding | None:
        """Among the user's variables."""

        def admits(link: Link) -> bool:
            return is_data(link) or roots.is_users(link.target)

        def is_wanted(link: Link) -> bool:
            return admits(link) and (link.kind == "item" or link.key not in allowed)

        carried = [link for link in variables if link.key not in temporaries]
        # A graph belongs to the variable or attribute that carries it into the next iteration, though a container or
        # another graph leads to it too. So tensors are followed one after the other, and containers come last.
        named = {id(link.target) for link in carried}

        def is_its_own(link: Link) -> bool:
            return is_wanted(link) and (link.kind == "variable" or id(link.target) not in named)

        for start in filter(lambda link: is_tensor(link.target), carried):
            self._held.spread([start], is_its_own)
        self._held.spread((link for link in carried if not issubclass(type(link.target), CONTAINERS)), is_its_own)
        self._held.spread(carried, is_wanted)
        self._carried = len(self._held)
        self._held.spread(variables, is_wanted)
        finding = self._blame(self._held)
        if allowed:
            self._allowed.spread(variables, admits)
        return finding

    def find_allowed(self) -> Finding | None:
        finding = self._blame(self._allowed)
        if finding is not None:
            finding.found = Found.ALLOWED
        return finding

    def loose_survivors(self) -> list[int]:
        """The ids of the tensors that no variable of the user's leads to, if they come from enough iterations."""
        loose = [each for each in self._census.tensors() if each not in self._held and each not in self._allowed]
        survivors = [each for each in loose if self._is_survivor(each)]
        return list(map(id, survivors)) if self._times(survivors) >= self._needed else []

    def find_in_running_libraries(self) -> Finding | None:
        """A callback often has no variable but a trainer's. This spares the searches that go through the whole heap."""
        reach = Reach()
        reach.spread(roots.library_locals(), lambda link: link.target not in self._held and is_data(link))
        return self._blame(reach)

    def find_garbage(self, survivors: list[int], collect: Callable[[], None]) -> Finding | None:
        """The collector says what is garbage, if it is told to keep that. It clears weak references meanwhile."""
        flags, start = gc.get_debug(), len(gc.garbage)
        gc.set_debug(gc.DEBUG_SAVEALL)
        try:
            collect()
        finally:
            gc.set_debug(flags)
        garbage = gc.garbage[start:]
        del gc.garbage[start:]
        wanted = set(survivors)
        found = [each for each in garbage if id(each) in wanted]
        finding = self._blame_cycle(found, garbage) or Finding(Cause.GARBAGE)
        finding.found = Found.GARBAGE
        # The collector does not see what garbage holds through a graph. That shows only once the garbage is freed.
        del garbage, found
        collect()
        left = [each for each in self._census.tensors() if id(each) in wanted]
        return finding if 2 * len(left) <= len(survivors) else None

    def find_cycle(self, survivors: list[int]) -> Finding | None:
        """One through C++, which no collector frees."""
        wanted = set(survivors)
        tensors = [each for each in self._census.tensors() if id(each) in wanted]
        return self._blame_cycle(tensors, tensors, through_graph=True)

    def find_elsewhere(self, survivors: list[int]) -> Finding:
        """In a cycle through C++; in a library's variables; or in what has no name."""
        if finding := self.find_cycle(survivors):
            return finding
        # Some objects only the interpreter holds, such as the iterator of a `for` and the list of a comprehension.
        objects = gc.get_objects()  # first, so that the lists below are not among them
        wanted = set(survivors)
        loose = [each for each in self._census.tensors() if each not in self._held]
        tensors = [each for each in loose if id(each) in wanted]
        above, tops = climb(map(id, loose), objects)

        def admits(link: Link) -> bool:
            return link.target not in self._held and (is_data(link) or id(link.target) in above)

        reach = Reach()
        reach.spread((link for link in roots.library_variables() if id(link.target) in above), admits)
        if finding := self._blame(reach):
            return finding
        tops = [top for top in tops if id(top) not in wanted]
        reach.spread((Link("variable", f"(unnamed {type(top).__name__})", top) for top in tops), admits)
        if finding := self._blame(reach):
            for each in [finding, *finding.others]:
                each.holder = None
            return finding
        finding = self._blame_cycle(tensors, loose)
        if finding is None:
            finding = Finding(Cause.HELD_BY_CPP)
            self._describe(finding, tensors)
        return finding

    def count_held_nodes(self) -> int:
        return sum(map(is_node, self._held.objects()))

    def count_held_blocks(self) -> int:
        return len({storage_of(each) for each in self._held.objects() if is_tensor(each)})

    def count_new_bytes(self) -> int:
        """Of what the variables hold, and is not older than the window."""
        storages = dict(storage_of(each) for each in self._held.objects() if is_tensor(each))
        return sum(size for address, size in storages.items() if address not in self._old)

    def find_enlarged(self, loop: Loop) -> Finding:
        """Where nothing survives, what is carried over may still become ever larger, or ever more."""
        earlier, rise, iteration = loop.finding, loop.size_trend().rate, loop.iterations
        places = places_in(self._held)
        tensors: dict[Any, list[torch.Tensor]] = defaultdict(list)
        for thing in filter(is_tensor, self._held.objects()[: self._carried]):
            tensors[places[id(thing)]].append(thing)
        sizes = {place: sum(dict(map(storage_of, found)).values()) for place, found in tensors.items()}
        if earlier is not None and earlier.sizes:
            gains = {place: size - earlier.sizes.get(place, 0) for place, size in sizes.items()}
            iteration -= earlier.iteration
        else:  # with nothing to compare, only a new tensor is a suspect; and every gradient is new
            newest = {place: max(self._time_of(each) or 0 for each in found) for place, found in tensors.items()}
            gains = {key: size for key, size in sizes.items() if newest[key] >= self._window.stop and "grad" not in key}
        place = max(gains, key=gains.__getitem__, default=None)
        if place is None or rise == 0 or gains[place] < max(rise * iteration / 100, 1):
            return Finding(found=Found.TEMPORARIES, sizes=sizes)
        largest = max(tensors[place], key=lambda each: storage_of(each)[1])
        path = self._held.path_to(largest)
        finding = self._from_path(path, [largest])
        if "blocks" not in loop.rising():
            finding.cause = Cause.SPARSE_GRADIENT if path[-1].kind == "grad" else Cause.ENLARGED
        finding.sizes = sizes
        return finding

    def find_hooks(self) -> Finding | None:
        """Hooks that capture no tensor leave no survivor."""
        piles = defaultdict(list)
        for owner in filter(is_tensor, self._held.objects()):
            for hook in (owner._backward_hooks or {}).values():
                piles[id(owner), hook.__code__ if type(hook) is types.FunctionType else None].append((owner, hook))
        ranked = sorted(piles.values(), key=len, reverse=True)[:MAX_HOLDERS]
        if not ranked or len(ranked[0]) < 2:
            return None
        first, *others = (self._blame_hook(*pile[-1]) for pile in ranked if 2 * len(pile) > len(ranked[0]))
        first.others = others
        return first

    def _blame_hook(self, owner: torch.Tensor, hook: object) -> Finding:
        finding = self._from_path([*self._held.path_to(owner), Link("hooks", None, owner._backward_hooks)], [])
        # A trace cannot tell this line from one whose hook is removed again, but a hook that has stayed can.
        sites = causes.registrations_in([Link("item", None, hook)])
        if len(sites) == 1:
            finding.made = finding.keeper = sites[0]
        return finding

    def _birth_of(self, thing: object) -> Birth | None:
        birth = self._census.birth_of(thing) if is_tensor(thing) or is_node(thing) else None
        if birth is not None and is_tensor(thing):
            self._births[id(thing)] = birth
        return birth or (self._births.get(id(thing)) if is_tensor(thing) else None)

    def _is_survivor(self, thing: object) -> bool:
        birth = self._birth_of(thing)
        return birth is not None and birth.time in self._window

    def _time_of(self, thing: object) -> int | None:
        birth = self._birth_of(thing)
        return birth and birth.time

    def _times(self, things: Iterable[object]) -> int:
        return len(set(map(self._time_of, things)))

    def _blame(self, reach: Reach) -> Finding | None:
        survivors = list(filter(self._is_survivor, reach.objects()))
        groups = _grouped(survivors, places_in(reach, joins_numbered=False))
        scattered = [groups.pop(place) for place in list(groups) if self._times(groups[place]) < 2]
        if scattered:
            for place, group in _grouped(itertools.chain(*scattered), places_in(reach)).items():
                groups[place] += group
        most = max(map(self._times, groups.values()), default=0)
        if most < self._needed:
            return None
        lasting = [group for group in groups.values() if self._times(group) >= self._needed]

        def weight(group: list[Any]) -> tuple[bool, int, int]:
            return 2 * self._times(group) > most, sum(size for _, _, size, _ in self._storages(group)), len(group)

        first, *others = (self._blame_group(reach, each) for each in sorted(lasting, key=weight)[::-1][:MAX_HOLDERS])
        first.others = [each for each in others if each.place != first.place]
        return first

    def _blame_group(self, reach: Reach, survivors: list[Any]) -> Finding:
        largest = max(self._storages(survivors), key=lambda entry: entry[2], default=None)
        nodes = [each for each in survivors if is_node(each)]
        if largest is not None and (largest[1] is not None or not nodes):
            path = reach.path_to(largest[0] if largest[1] is None else largest[1])
            path += [link for link in links_of(largest[1]) if link.target is largest[0]] if largest[1] else []
        else:
            path = reach.path_to((nodes or survivors)[0])
        # A saved tensor is listed with its node. Its own age may only be that of an earlier examination's look at it.
        return self._from_path(path, [each for each in survivors if reach.link_to(each).kind != "saved"] or survivors)

    def _from_path(self, path: list[Link], survivors: list[Any]) -> Finding:
        python_part = next((i for i, link in enumerate(path) if is_node(link.target)), len(path))
        finding = Finding(holder=path[0].key, chain=word_path(path, self._time_of))
        finding.is_chained = any(station.endswith(REPEATS) for station in finding.chain)
        named = itertools.takewhile(lambda link: link.kind != "member", path[: min(python_part, MAX_ROUTE)])
        finding.route = tuple((link.kind, link.key) for link in named)
        self._describe(finding, survivors)
        start = finding.named_from = causes.behind_one_hook(path[:python_part])
        own = [Link("variable", path[start].key, path[start].target), *path[start + 1 :]]
        container = next((i for i, link in enumerate(own) if link.kind == "item"), python_part - start)
        finding.holder, finding.place = own[0].key, word_path(own[:container])[0]
        finding.cause = causes.of_path(own, finding.kept)
        finding.keeper = self._last_to_run(causes.registrations_in(own))
        finding.is_private = causes.is_private(own[:container])
        keys = [link.key for link in path[start + container : python_part] if link.kind == "item"]
        finding.last_key = next((key for key in reversed(keys) if isinstance(key, str)), None)
        finding.is_shared = any(is_tensor(each) and causes.is_in_shared_memory(each) for each in survivors[:1])
        finding.resettable = causes.resettable_owner(path[:python_part])
        finding.has_room = any(causes.has_room(link.target) for link in path[:python_part]) or self._fills_optimizer(
            path
        )
        nodes = [each for each in survivors if is_node(each)]
        finding.is_unused = bool(nodes and finding.kept) and not any(map(has_freed_its_tensors, nodes))
        finding.fate = fate.follow(nodes)
        return finding

    def _fills_optimizer(self, path: list[Link]) -> bool:
        """An optimizer makes a parameter's state at its first gradient, which may come late."""
        for holder, link in zip(path, path[1:]):
            if issubclass(type(holder.target), torch.optim.Optimizer) and link.key == "state":
                parameters = [each for group in holder.target.param_groups for each in group["params"]]
                return len(link.target) < len(parameters) and not any(map(self._is_survivor, parameters))
        return False

    def _blame_cycle(self, survivors: list[Any], starts: list[Any], through_graph: bool = False) -> Finding | None:
        own = set(map(id, starts))  # A class that is garbage leads to nothing but its own cycle.
        loose = Region(starts, lambda link: link.target not in self._held and (is_data(link) or id(link.target) in own))
        # Those with a known line first, and then the largest.
        survivors = sorted(survivors, key=lambda each: (self._site_of(each) is None, -storage_of(each)[1]))
        # One of each line and size is tried too, so that the cycles of one kind do not crowd out the others.
        kinds = {(self._site_of(each), storage_of(each)[1]): each for each in survivors}
        by_closer: dict[Site | None, list[Link]] = {}
        for cycle in loose.cycles_above([*survivors[:MAX_CYCLES], *list(kinds.values())[:MAX_CYCLES]]):
            if not through_graph or any(is_node(link.target) for link in cycle):
                by_closer.setdefault(self._closing_line(cycle), cycle)
        if not by_closer:
            return None
        first, *others = (_cycle_finding(cycle, closer) for closer, cycle in by_closer.items())
        self._describe(first, [each for each in loose.objects() if self._is_survivor(each)])
        first.others = [each for each in others if each.keeper][: MAX_HOLDERS - 1]
        return first

    def _closing_line(self, cycle: list[Link]) -> Site | None:
        """The last to store one of the cycle's hooks or named links; or else the last to make one of its objects."""
        if registrations := causes.registrations_in(cycle):
            return self._last_to_run(registrations)
        files = {site.file for site in self._order}
        names = [(key, ast.Attribute if kind == "attribute" else ast.Name) for kind, key, _ in cycle if kind != "item"]
        stores = [site for name, form in names if name for file in files for site in source.stores_to(name, file, form)]
        if causes.has_hooks(cycle):
            stores += [site for file in files for site in source.hook_registrations(file)]
        stores = [site for site in stores if site in self._order] or list(causes.definitions_in(cycle))
        if stores:
            return self._last_to_run(stores)
        births = [birth for link in cycle if (birth := self._birth_of(link.target)) and birth.site]
        return max(births, key=lambda birth: birth.order).site if births else None

    def _last_to_run(self, sites: list[Site]) -> Site | None:
        return max(sites, key=lambda site: self._order.get(site, 0), default=None)

    def _site_of(self, thing: object) -> Site | None:
        birth = self._birth_of(thing)
        return birth and birth.site

    def _storages(self, survivors: list[Any]) -> list[tuple[torch.Tensor, Any, int, Site | None]]:
        """Each new storage that they hold: a tensor on it, the node that saved that, its size and its line."""
        found = {}
        for thing in survivors:
            saved = [link.target for link in links_of(thing) if link.kind == "saved"] if is_node(thing) else [thing]
            for tensor in filter(is_tensor, saved):
                address, size = storage_of(tensor)
                if address not in self._old and address not in found and size > 0:
                    site = (self._site_of(tensor._base) if tensor._is_view() else None) or self._site_of(tensor)
                    found[address] = (
                        tensor,
                        thing if is_node(thing) else None,
                        size,
                        site or self._site_of(thing),
                    )
        return list(found.values())

    def _describe(self, finding: Finding, survivors: list[Any]) -> None:
        kinds: dict[tuple[str, int], Kept] = {}
        for tensor, node, size, site in self._storages(survivors):
            what = tensor_type(tensor) + (f" saved by {node_name(node)}" if node is not None else "")
            finding.kept_bytes += size
            known = kinds.get((what, size))
            if known is None or known.made is None:
                kinds[what, size] = Kept(what, size, tensor.numel() * tensor.element_size(), site)
        finding.kept = sorted(kinds.values(), key=lambda kept: (kept.made is None, -kept.bytes))
        sites = [kept.made for kept in finding.kept] + list(map(self._site_of, survivors))
        finding.made = next(filter(None, sites), None)
