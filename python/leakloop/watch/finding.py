"""What an examination of the heap found. It is plain data, and holds none of the script's objects."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from leakloop.memory.site import Site


class Kept(NamedTuple):
    what: str
    bytes: int
    shown_bytes: int
    """If less than `bytes`, a view pins a larger base."""
    made: Site | None


@dataclass
class Finding:
    kind: str = "unbounded"
    """Or filling, or collectable; or, for what is no leak, allowed or temporaries."""
    cause: str = ""
    fix: str | None = None
    holder: str | None = None
    route: tuple[tuple[str, Any], ...] = ()
    """The kinds and keys of the links from the holder to where the growth begins."""
    is_cycle: bool = False
    is_chained: bool = False
    """Each iteration's graph holds the one before, so that no bound on a container bounds the memory."""
    had_room: bool = False
    """A bounded container on the way was not yet full."""
    chain: list[str] = field(default_factory=list)
    kept: list[Kept] = field(default_factory=list)
    kept_bytes: int = 0
    """Of all the survivors that it holds."""
    made: Site | None = None
    keeper: Site | None = None
    rate: float | None = None
    """Bytes an iteration that outlived theirs."""
    sizes: dict[Any, int] = field(default_factory=dict)
    """Of the tensors that are carried over, by where they are held."""
    iteration: int = 0

    def names(self) -> list[str]:
        """Of the holder and its attributes, as far as the first list."""
        route = itertools.takewhile(lambda step: step[0] != "item" or isinstance(step[1], str), self.route)
        return [key for kind, key in route if kind != "item" and isinstance(key, str)]
