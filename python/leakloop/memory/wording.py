"""Formats an ownership path for a report."""

from __future__ import annotations

import re
import types
from typing import Callable

import torch

from leakloop.memory.census import Node, is_node
from leakloop.memory.links import Link, is_tensor

REPEATS = " (more each iteration)"


def node_name(node: Node) -> str:
    return re.sub(r"Backward\d*$", "", type(node).__name__)


def tensor_type(tensor: torch.Tensor) -> str:
    return str(tensor.dtype).replace("torch.", "") + ("" if tensor.is_nested else str(list(tensor.shape)))


def _station(link: Link) -> str:
    """Empty for mere plumbing."""
    kind, key, target = link
    if kind in ("grad_fn", "next", "update"):
        return node_name(target)
    if kind == "saved":
        role = "output" if key.startswith(("result", "output")) else "input"
        return f"saved {role} {tensor_type(target)}" if is_tensor(target) else "packed value"
    if kind in ("captured", "default", "local"):
        return f"{'argument' if kind == 'default' else kind} {key}"
    if kind == "self":
        return f"a bound method's {type(target).__name__}"
    if kind == "member":
        if type(target) is types.FrameType:
            return f"frame of {target.f_code.co_name}"
        return "traceback" if type(target) is types.TracebackType else ""
    return "unpack hook" if kind == "unpack" else kind


def word_path(path: list[Link], time_of: Callable[[object], int | None] = lambda thing: None) -> list[str]:
    """Attributes and items join the station before them, and a node that repeats is named once."""
    words: list[str] = []
    places: dict[str, tuple[int, int | None]] = {}
    for link in path:
        kind, key, _ = link
        if kind == "variable":
            words.append(key)
        elif kind in ("attribute", "item", "grad"):
            suffix = f".{key or 'grad'}" if kind != "item" else f"[{key!r}]"
            if kind == "attribute" and str(key).isdigit():
                suffix = f"[{key}]"
            last = "".join(words[-1:])
            if not last.endswith(2 * suffix):  # a linked list
                words[-1:] = [last + suffix]
        elif (word := _station(link)) in places:
            index, time = places[word]
            if time_of(link.target) != time and not words[index].endswith(REPEATS):
                words[index] += REPEATS
        elif word:
            places[word] = len(words), time_of(link.target)
            words.append(word)
    return words


def word_cycle(cycle: list[Link]) -> list[str]:
    start = cycle[-1].target
    name = tensor_type(start) if is_tensor(start) else node_name(start) if is_node(start) else type(start).__name__
    if type(start) is types.FunctionType:
        name += " " + start.__name__
    return [
        *word_path([Link("variable", name, start), *(cycle[:-1] if is_node(start) else cycle)]),
        f"back to {name}",
    ]
