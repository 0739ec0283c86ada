"""Names the kind of ownership behind a growing loop, without names or sizes, so that a cause is reported once."""

from __future__ import annotations

from typing import Any

import torch

from leakloop.memory.census import Census, is_node
from leakloop.memory.links import Link, is_tensor
from leakloop.memory.ownership import Reach, Region, is_data
from leakloop.memory.wording import word_cycle, word_path

ROLES = {
    "saved": "a saved tensor",
    "base": "a view's base",
    "grad": ".grad",
    "leaf": "a leaf",
    "hooks": "a hook",
    "unpack": "saved-tensor hooks",
}


def roles_on(path: list[Link]) -> str:
    """The links that are no ordinary edge of the graph."""
    roles = {ROLES[link.kind] for link in path if link.kind in ROLES}
    if ROLES["unpack"] in roles:  # what lies behind those is Python's business
        return ROLES["unpack"]
    if any(link.kind in ("attribute", "captured", "default", "local") for link in path):
        roles.add("a Python object")
    return " and ".join(sorted(roles)) or "the graph"


def explain(variables: dict[str, Any], census: Census, born: range) -> list[dict[str, Any]]:
    """Each cause that holds tensors or nodes that were made in the iterations `born`. There is at least one."""

    def is_survivor(thing: object) -> bool:
        birth = census.birth_of(thing)
        return birth is not None and birth.time in born

    with torch._C.DisableTorchFunction():
        held = Reach()
        held.spread((Link("variable", name, value) for name, value in variables.items() if name[:2] != "__"), is_data)
        loose = Region(census.tensors(), lambda link: link.target not in held and is_data(link))
        suspects = loose.objects()
        cycles = loose.cycles_above([each for each in suspects if is_tensor(each) and is_survivor(each)])
        # The shortest wording comes first, so that the order survives shrinking.
        by_roles = {roles_on(each): each for each in reversed(list(cycles))}
        blames = [
            {"cause": f"a cycle through {roles}", "holder": None, "chain": word_cycle(by_roles[roles])}
            for roles in sorted(by_roles, key=lambda roles: (len(roles), roles))
        ]
        # Tensors alone may be the loop's own aliases, which take no memory.
        if (node := next(filter(is_survivor, filter(is_node, held.objects())), None)) is not None:
            path = held.path_to(node)
            blames.append({"cause": "a chain from a variable", "holder": path[0].key, "chain": word_path(path)})
    cause = "a tensor that only C++ holds" if any(map(is_survivor, suspects)) else "memory that Python cannot see"
    return blames or [{"cause": cause, "holder": None, "chain": []}]
