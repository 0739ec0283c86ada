"""Hears of forward passes, backward passes and optimizer steps, wherever they are called from."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any, Callable

import torch

from leakloop.memory.counters import Phase, counter
from leakloop.watch.loops import Work

is_compiling: Callable[[], bool] = getattr(getattr(torch, "compiler", None), "is_compiling", lambda: False)


@contextlib.contextmanager
def listening(listener: Callable[[Work], None], before_backward: Callable[[], None]) -> Iterator[None]:
    inner_modules: set[int] = set()
    outer_modules: set[int] = set()
    depth = 0

    def before_forward(module: torch.nn.Module, _: object) -> None:
        if is_compiling() or id(module) in inner_modules or depth > 0:
            return
        if id(module) not in outer_modules:
            outer_modules.add(id(module))
            inner_modules.update(id(each) for each in module.modules() if each is not module)
        listener(Work.FORWARD)

    def before_step(*_: object) -> None:
        if not is_compiling():
            counter().set_phase(Phase.OTHER)

    def after_step(*_: object) -> None:
        if not is_compiling():
            counter().set_phase(Phase.FORWARD)
            listener(Work.STEP)

    def announcing(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def wrapper(*arguments: Any, **options: Any) -> Any:
            nonlocal depth
            depth += 1
            if depth == 1 and not is_compiling():
                before_backward()
                counter().set_phase(Phase.BACKWARD)
            try:
                result = function(*arguments, **options)
            finally:
                depth -= 1
                if depth == 0 and not is_compiling():
                    counter().set_phase(Phase.FORWARD)
            if depth == 0:
                listener(Work.BACKWARD)
            return result

        return wrapper

    with contextlib.ExitStack() as undo:
        undo.callback(torch.nn.modules.module.register_module_forward_pre_hook(before_forward).remove)
        # Before 2.0 there is no such hook, and a backward pass is the best sign of training.
        optimizers = __import__("torch.optim.optimizer", fromlist=["Optimizer"])
        if register := getattr(optimizers, "register_optimizer_step_post_hook", None):
            undo.callback(register(after_step).remove)
            undo.callback(optimizers.register_optimizer_step_pre_hook(before_step).remove)
        undo.callback(setattr, torch.autograd, "backward", torch.autograd.backward)
        torch.autograd.backward = announcing(torch.autograd.backward)
        yield
