"""Reads from the stack of an allocation who makes it: the user's line, the module and the library's function."""

from __future__ import annotations

import math
import re
import types
import weakref
from typing import Any, NamedTuple

import torch

from leakloop.memory.site import Site
from leakloop.watch.facts.allowance import Allowance
from leakloop.watch.facts.peaks import Layout
from leakloop.watch.facts.source import is_user_file
from leakloop.watch.measure import roots

MODULE_CALL = torch.nn.Module._call_impl.__code__
PLUMBING = ("torch.nn.modules.module", "torch._tensor", "torch.autograd", "torch.utils._contextlib", "importlib")


class Origin(NamedTuple):
    site: Site | None = None
    function: str | None = None
    model: tuple[int, str] | None = None
    """The id and the class of the outermost module that is running."""
    path: str = ""
    """From that to the innermost, as in ".layers[0].mlp"."""
    gradients: tuple[tuple[int, Layout], ...] = ()
    """The size and layout of each gradient that the running node returns."""


def layout_of(tensor: Any) -> Layout:
    return Layout(str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape))


def _gradients_of(node: Any) -> tuple[tuple[int, Layout], ...]:
    inputs = [
        each._input_metadata[slot] for each, slot in node.next_functions if hasattr(type(each), "_input_metadata")
    ]
    plain = (each for each in inputs if not each.is_nested_tensor)
    return tuple((math.prod(each.shape) * each.dtype.itemsize, layout_of(each)) for each in plain)


def _function_in(frames: list[types.FrameType]) -> str | None:
    """The frames are a library's, innermost first. Another package's function says more than PyTorch's own."""
    names = [
        (str(each.f_globals.get("__name__")), getattr(each.f_code, "co_qualname", each.f_code.co_name))
        for each in frames
    ]
    telling = [f"{module}.{name}" for module, name in names if not module.startswith(PLUMBING)]
    found = next((each for each in telling if not each.startswith("torch.")), next(iter(telling), None))
    return found and re.sub(r"^torch\.nn\.modules\.\w+\.(\w+)\.forward$", r"torch.nn.\1", found)


class Origins:
    def __init__(self) -> None:
        self._paths: dict[int, tuple[weakref.ref[torch.nn.Module], dict[int, str]]] = {}
        self._allowance = Allowance(seconds=0.15, share=0.002)

    def of(self, innermost: types.FrameType | None, is_peak: bool) -> Origin:
        """Once this has taken its share of the time, it gives only the line. New peaks have twice that share."""
        if self._allowance.spent > (1 + is_peak) * self._allowance.total():
            users = (each for each in roots.running_frames(innermost) if is_user_file(each.f_code.co_filename))
            return Origin(next(map(Site.of, users), None))
        with self._allowance.spending():
            return self._read(innermost)

    def _read(self, innermost: types.FrameType | None) -> Origin:
        frames = list(roots.running_frames(innermost))
        user = next((index for index, each in enumerate(frames) if is_user_file(each.f_code.co_filename)), None)
        site = None if user is None else Site.of(frames[user])
        node = getattr(torch._C, "_current_autograd_node", lambda: None)()
        if node is not None:
            return Origin(site, node.name(), gradients=_gradients_of(node))
        calls = [index for index, each in enumerate(frames) if each.f_code is MODULE_CALL]
        function = _function_in(frames[: min(each for each in [user, *calls[:1], len(frames)] if each is not None)])
        if not calls:
            return Origin(site, function)
        inner, outer = (roots.variable_in(frames[index], "self") for index in (calls[0], calls[-1]))
        return Origin(site, function, (id(outer), type(outer).__name__), self._path(outer, inner))

    def _path(self, outer: torch.nn.Module, inner: torch.nn.Module) -> str:
        if id(outer) not in self._paths or self._paths[id(outer)][0]() is not outer:
            paths = {id(each): name for name, each in torch.nn.Module.named_modules(outer)}
            self._paths[id(outer)] = weakref.ref(outer), paths
        names = filter(None, self._paths[id(outer)][1].get(id(inner), type(inner).__name__).split("."))
        return "".join(f"[{name}]" if name.isdigit() else f".{name}" for name in names)
