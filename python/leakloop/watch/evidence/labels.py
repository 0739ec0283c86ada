"""Names the tensors that variables lead to, and says what each is for."""

from __future__ import annotations

import collections
import itertools
import sys
from typing import NamedTuple

import torch

from leakloop.memory.census import is_node, storage_of
from leakloop.memory.counters import counter
from leakloop.memory.links import Link, is_tensor
from leakloop.memory.ownership import Reach, is_data
from leakloop.memory.wording import node_name, word_path
from leakloop.watch.evidence.origins import layout_of
from leakloop.watch.facts.peaks import Layout, Role

MAX_OBJECTS = 10_000
MAX_CONTAINERS_TO_CHECK = 3
PLAIN_CONTAINERS = (dict, list, tuple, collections.OrderedDict)


class Label(NamedTuple):
    role: Role
    holder: str
    bytes: int
    device: str
    variable: str
    layout: Layout | None
    """That of the whole storage, if the tensor shows all of it."""
    saved_by: str | None = None
    is_only_way: bool = False
    """Whether that variable is a container, and nothing else leads to the storage."""


def key_of(tensor: torch.Tensor) -> int:
    """The number of its block; or its address, for a counter that has no blocks. Borrowed memory has a negative key."""
    address, _ = storage_of(tensor)
    if not counter().has_blocks():
        return address
    number = counter().allocation_at(address)
    return number if number >= 0 else -1 - address


def is_only_owner(tensor: torch.Tensor) -> bool:
    """Whether no graph or other tensor has its storage, but for a base that only this view holds."""
    count_users, base = getattr(torch._C, "_storage_Use_Count", None), tensor._base
    if count_users is None or tensor._use_count() > 1:
        return False
    # Asking makes Python objects for the base and the storage, which count too.
    is_base_free = base is None or (base._use_count() <= 2 and sys.getrefcount(base) <= 3)
    return is_base_free and count_users(tensor.untyped_storage()._cdata) <= 2 + (base is not None)


def _role_of(path: list[Link]) -> Role:
    tensor = path[-1].target
    if path[-1].kind == "grad":
        return Role.GRADIENT
    # A wrapper, such as a shard of FSDP's, has no memory but its inner tensors'.
    if path[-1].kind == "attribute" and hasattr(type(path[-2].target), "__tensor_flatten__"):
        return _role_of(path[:-1])
    if any(is_node(link.target) for link in path) or (
        tensor.requires_grad and not tensor._is_view() and not tensor.is_leaf
    ):
        return Role.ACTIVATION
    if tensor.requires_grad or type(tensor) is torch.nn.Parameter:
        return Role.ACTIVATION if tensor._is_view() else Role.PARAMETER
    pairs = zip(path, path[1:])
    is_state = any(
        issubclass(type(owner.target), torch.optim.Optimizer) and link.key == "state" for owner, link in pairs
    )
    return Role.OPTIMIZER_STATE if is_state else Role.OTHER


def label_of(path: list[Link]) -> Label:
    tensor = path[-1].target
    holder = " -> ".join(word_path(list(itertools.takewhile(lambda link: not is_node(link.target), path)) or path[:1]))
    size = storage_of(tensor)[1]
    is_whole = not tensor.is_nested and tensor.numel() * tensor.element_size() == size
    nodes = [link.target for link in path if is_node(link.target)]
    holder = f"the graph of {holder}" if nodes else holder
    saved_by = node_name(nodes[-1]) if nodes and path[-1].kind == "saved" else None
    layout = layout_of(tensor) if is_whole else None
    return Label(_role_of(path), holder, size, str(tensor.device), path[0].key, layout, saved_by)


def reach_from(*groups: list[Link]) -> Reach:
    """Each group of variables gets what those before it do not lead to. An optimizer comes late, because its way to a
    parameter is shorter than the model's but says less."""
    reach = Reach()
    for group in groups:
        limit = len(reach) + MAX_OBJECTS
        reach.spread(
            group,
            lambda link, limit=limit: len(reach) < limit and is_data(link),  # type: ignore[misc]
            late=(torch.optim.Optimizer,),
        )
    return reach


def labels_in(reach: Reach) -> dict[int, Label]:
    labels: dict[int, Label] = {}
    for tensor in filter(is_tensor, reach.objects()):
        key, label = key_of(tensor), label_of(reach.path_to(tensor))
        known = labels.get(key)
        # A graph has also saved the parameters, and an optimizer has their gradients' views.
        if known is None or (label.role is Role.PARAMETER and known.role is not Role.PARAMETER):
            labels[key] = label
        elif known.layout is None:
            labels[key] = known._replace(layout=label.layout)
    return labels


def mark_only_ways(labels: dict[int, Label], variables: list[Link]) -> None:
    """Of the containers that hold the most, this finds what would go with each."""
    sizes: collections.Counter[str] = collections.Counter()
    containers = {each.key: each for each in variables if type(each.target) in PLAIN_CONTAINERS}
    for label in labels.values():
        sizes[label.variable] += label.bytes * (label.variable in containers)
    total = sum(label.bytes for label in labels.values())
    for name in (name for name, size in sizes.most_common(MAX_CONTAINERS_TO_CHECK) if 20 * size > total):
        others = reach_from([each for each in variables if each is not containers[name]])
        own = (each for each in reach_from([containers[name]]).objects() if is_tensor(each) and each not in others)
        for key in (key_of(each) for each in own if len(others) < MAX_OBJECTS and is_only_owner(each)):
            if key in labels:
                labels[key] = labels[key]._replace(is_only_way=True)
