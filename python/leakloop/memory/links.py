"""What an object holds, through Python and through autograd alike. No code of the object's own is run."""

from __future__ import annotations

import collections
import contextlib
import functools
import gc
import sys
import types
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch

from leakloop.memory.census import Node, history_of, is_node
from leakloop.memory.quiet import ignoring_warnings
from leakloop.memory.signals import is_from_signal_handler

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range, types.CodeType})
CONTAINERS = (list, dict, collections.deque, set)
SAVED_TENSOR = torch._C._autograd.SavedTensor


class Link(NamedTuple):
    kind: str
    """One of variable, attribute, item, captured, default, self, local, member, grad, base, hooks, grad_fn,
    next, leaf, saved, unpack and update."""
    key: Any
    """A name or an index; never an object that could hold a tensor."""
    target: Any


def is_tensor(thing: object) -> bool:
    return issubclass(type(thing), torch.Tensor)


def links_of(thing: Any) -> Iterator[Link]:
    kind = type(thing)
    if kind is list or kind is tuple:  # Most of a heap is plain containers, mostly of atoms.
        return iter([Link("item", index, each) for index, each in enumerate(thing) if type(each) not in ATOMS])
    if (
        (kind is collections.OrderedDict or kind is set) and not thing and not _attributes(thing)
    ):  # A module has a dozen.
        return iter(())
    if kind is dict and ATOMS.issuperset(map(type, thing)):
        return iter([Link("item", key, each) for key, each in list(thing.items()) if type(each) not in ATOMS])
    return (link for link in _all_links(thing) if type(link.target) not in ATOMS)


def follow(thing: Any, kind: str, key: Any) -> Any:
    """The target of one link, or None."""
    if kind == "item" and isinstance(key, int) and type(thing) in (list, tuple, collections.deque):
        return thing[key] if key < len(thing) else None
    if kind == "item" and type(thing) is dict and key in thing:
        return thing[key]
    return next((link.target for link in links_of(thing) if (link.kind, link.key) == (kind, key)), None)


def _all_links(thing: Any) -> Iterator[Link]:
    kind = type(thing)
    if issubclass(kind, torch.Tensor):
        yield from _tensor_links(thing)
    elif is_node(thing):
        yield from _node_links(thing)
    elif kind is SAVED_TENSOR and hasattr(kind, "data"):
        yield from (Link("saved", "input", thing.data), Link("unpack", None, thing.unpack_hook))
    elif kind is types.FunctionType:
        yield from _function_links(thing)
    elif kind is types.MethodType:
        yield from (Link("self", None, thing.__self__), Link("member", None, thing.__func__))
    elif issubclass(kind, (type, types.ModuleType)):
        yield from (Link("attribute", name, value) for name, value in list(vars(thing).items()))
    else:
        yield from _object_links(thing)


def _attributes(thing: object) -> dict[str, Any]:
    try:
        found = object.__getattribute__(thing, "__dict__")
    except Exception as error:  # a type may put anything in that place
        if is_from_signal_handler(error):
            raise
        return {}
    return found if type(found) is dict else {}


def attribute_links(thing: object) -> Iterator[Link]:
    for name, value in list(_attributes(thing).items()):
        # As a user would write it: `model.fc.weight`.
        if name in ("_modules", "_parameters", "_buffers") and isinstance(value, dict):
            yield from (Link("attribute", key, entry) for key, entry in value.items())
        elif type(value) not in ATOMS:
            yield Link("attribute", name, value)


def _slot_links(thing: object) -> list[Link]:
    links = []
    for base in type(thing).__mro__[:-1]:
        for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
            if type(slot) is types.MemberDescriptorType:
                with contextlib.suppress(AttributeError):  # an empty slot
                    links.append(Link("attribute", name, slot.__get__(thing)))
    return links


def _object_links(thing: Any) -> Iterator[Link]:
    kind = type(thing)
    named = list(attribute_links(thing))
    if issubclass(kind, dict):
        entries = enumerate(list(dict.items(thing)))
        named += [Link("item", key if type(key) in ATOMS else index, value) for index, (key, value) in entries]
    for sequence in (list, tuple, collections.deque):
        if issubclass(kind, sequence):
            named += [Link("item", index, value) for index, value in enumerate(sequence.__iter__(thing))]
    if kind is types.FrameType:
        named += [Link("local", name, value) for name, value in _finished_locals(thing).items()]
    if kind is getattr(sys.modules.get("numpy"), "ndarray", None):  # the collector does not look into arrays
        named.append(Link("attribute", "base", thing.base))
        named += [Link("item", index, value) for index, value in enumerate(thing.flat if thing.dtype == object else ())]
    named += _slot_links(thing)
    yield from named
    attributes = _attributes(thing)
    known = {id(attributes), *map(id, attributes.values()), *(id(link.target) for link in named)}
    if kind is types.FrameType:
        known |= {id(thing.f_globals), id(thing.f_builtins)}
    yield from [Link("member", None, each) for each in gc.get_referents(thing) if id(each) not in known]


def _finished_locals(frame: types.FrameType) -> dict[str, Any]:
    """The collector sees a frame's variables once it has ended, as in a traceback. `f_locals` would copy them."""
    held = {id(each) for each in gc.get_referents(frame)}
    if id(frame.f_code) not in held or frame.f_locals is frame.f_globals:
        return {}
    return {name: value for name, value in frame.f_locals.items() if id(value) in held}


def _function_links(function: types.FunctionType) -> Iterator[Link]:
    code = function.__code__
    for name, cell in zip(code.co_freevars, function.__closure__ or ()):
        yield from (Link("captured", name, value) for value in gc.get_referents(cell))
    defaults = zip(reversed(code.co_varnames[: code.co_argcount]), reversed(function.__defaults__ or ()))
    for name, value in [*defaults, *(function.__kwdefaults__ or {}).items()]:
        yield Link("default", name, value)
    yield from attribute_links(function)


def _tensor_links(tensor: torch.Tensor) -> Iterator[Link]:
    yield Link("grad_fn", None, history_of(tensor))
    with ignoring_warnings("The .grad attribute"):  # Any tensor can be given one, though PyTorch warns of asking.
        grad = tensor.grad
    yield Link("grad", None, grad)
    yield Link("base", None, tensor._base)
    yield Link("hooks", None, tensor._backward_hooks)
    yield Link("hooks", "accumulate", getattr(tensor, "_post_accumulate_grad_hooks", None))
    yield from attribute_links(tensor)
    yield from _slot_links(tensor)


@functools.lru_cache(maxsize=1024)
def _saved_names(kind: type) -> list[str]:
    return [name[len("_raw_saved_") :] for name in dir(kind) if name.startswith("_raw_saved_")]


def _saved_links(node: Node, name: str) -> list[Link]:
    """Older releases show only what unpacking gives, and nothing that was modified since it was saved."""
    raw = getattr(node, "_raw_saved_" + name)
    entries = [each for each in (raw if isinstance(raw, tuple) else [raw]) if each is not None]
    if all(hasattr(type(each), "data") for each in entries):
        hooks = [Link("unpack", name, each.unpack_hook) for each in entries]
        return [Link("saved", name, each.data) for each in entries] + hooks
    values = getattr(
        node,
        "saved_tensors" if name == "tensors" and hasattr(type(node), "saved_tensors") else "_saved_" + name,
    )
    return [Link("saved", name, each) for each in (values if isinstance(raw, tuple) else [values])]


def has_freed_its_tensors(node: Node) -> bool:
    """Whether a node of a kind that saves tensors has none, as after a backward pass through it."""
    saved = (link for link in _node_links(node) if link.kind == "saved" and link.target is not None)
    return bool(_saved_names(type(node))) and not any(saved)  # type: ignore[arg-type]


def _node_links(node: Node) -> Iterator[Link]:
    yield from (Link("next", index, edge[0]) for index, edge in enumerate(node.next_functions))
    for name in _saved_names(type(node)):  # type: ignore[arg-type]
        with contextlib.suppress(RuntimeError):  # freed by backward
            yield from _saved_links(node, name)
    yield from attribute_links(node)
    for kind, name in [("leaf", "variable"), ("update", "_wrapped_node")]:
        if hasattr(type(node), name):
            with contextlib.suppress(RuntimeError):
                yield Link(kind, None, getattr(node, name))
