"""One call of a step, whose saved tensors and backward passes go through leakloop."""

from __future__ import annotations

import contextlib
import itertools
import weakref
from collections.abc import Iterator
from typing import Any

import torch

from leakloop.worker.waste.graph import Slot, nodes_under
from leakloop.worker.waste.probe import seed_everything


class Layers:
    """Knows which module's forward is running, by its name in the outermost."""

    def __init__(self) -> None:
        self._stack: list[str] = []
        self._names: dict[int, str] = {}

    @property
    def current(self) -> str:
        return self._stack[-1] if self._stack else ""

    def _enter(self, module: Any, arguments: Any) -> None:
        if not self._stack:
            self._names = {id(each): name for name, each in module.named_modules()}
        name, kind = self._names.get(id(module)), type(module).__name__
        self._stack.append(f"{name} ({kind})" if name else kind)

    def _leave(self, module: Any, arguments: Any, result: Any) -> None:
        del self._stack[-1:]

    @contextlib.contextmanager
    def followed(self) -> Iterator[None]:
        hooks = torch.nn.modules.module
        with hooks.register_module_forward_pre_hook(self._enter):
            with hooks.register_module_forward_hook(self._leave, always_call=True):
                yield


class Call:
    """Stands in for autograd's engine. Its subclasses say what happens around each pass."""

    holds_saved_tensors = True

    def __init__(self) -> None:
        self._engine = torch.autograd.Variable._execution_engine
        self._numbers = itertools.count()
        self.layers = Layers()
        self.slots: weakref.WeakValueDictionary[int, Slot] = weakref.WeakValueDictionary()
        self._leaves: weakref.WeakValueDictionary[int, torch.Tensor] = weakref.WeakValueDictionary()
        self.is_in_pass = False

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def hold(self, tensor: torch.Tensor, number: int) -> Slot:
        return Slot(tensor, number, self.layers.current)

    def _pack(self, tensor: torch.Tensor) -> Slot:
        if self.is_in_pass:
            return Slot(tensor)
        number = next(self._numbers)
        slot = self.slots[number] = self.hold(tensor, number)
        return slot

    def before_step(self) -> None:
        pass

    def before_pass(self, roots: tuple[Any, ...], nodes: list[Any]) -> None:
        pass

    def after_pass(self, nodes: list[Any], gradients: list[Any], has_freed_graph: bool) -> None:
        pass

    def after_step(self) -> None:
        pass

    def run_backward(self, roots: Any, *arguments: Any, **options: Any) -> Any:
        if self.is_in_pass:
            return self._engine.run_backward(roots, *arguments, **options)
        _, retains, _, inputs = arguments[:4]
        self.is_in_pass = True
        try:
            nodes = nodes_under(roots)
            leaves = [node.variable for node in nodes if node.name().endswith("::AccumulateGrad")]
            self.before_pass(roots, nodes)
            result = self._engine.run_backward(roots, *arguments, **options)
            self.after_pass(nodes, [result, [leaf.grad for leaf in leaves]], not retains and not inputs)
            self._leaves.update((id(leaf), leaf) for leaf in leaves)
            return result
        finally:
            self.is_in_pass = False

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        seed_everything()
        self.before_step()
        with contextlib.ExitStack() as stack:
            if self.holds_saved_tensors:
                stack.enter_context(torch.autograd.graph.saved_tensors_hooks(self._pack, lambda slot: slot.unpack()))
            torch.autograd.Variable._execution_engine = self
            try:
                yield
            finally:
                torch.autograd.Variable._execution_engine = self._engine
        self.after_step()
        # A module's parameters outlive the step, and the next call is to begin as this one has.
        for leaf in self._leaves.values():
            leaf.grad = None
