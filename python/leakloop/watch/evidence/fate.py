"""Learns whether graphs that have piled up are ever differentiated, without keeping them alive."""

from __future__ import annotations

from collections.abc import Iterable

from leakloop.memory.census import Node
from leakloop.watch.facts.finding import GraphUsage

MAX_NODES = 256


class _Witness:
    """It is a hook on a node, and so dies with that node."""

    def __init__(self, fate: GraphUsage) -> None:
        self._fate = fate
        fate.followed += 1

    def __call__(self, *gradients: object) -> None:
        self._fate.is_differentiated = True

    def __del__(self) -> None:
        self._fate.dropped += 1


def follow(nodes: Iterable[Node], fate: GraphUsage | None = None) -> GraphUsage:
    fate = fate or GraphUsage()
    for node, _ in zip(nodes, range(MAX_NODES)):
        # A leaf's accumulator serves the graphs of other iterations too.
        if not hasattr(type(node), "variable"):
            node.register_hook(_Witness(fate))
    return fate
