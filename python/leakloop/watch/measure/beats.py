"""Hears of forward passes, backward passes and optimizer steps, wherever they are called from."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
import traceback
import types
from collections.abc import Iterator
from typing import Any, Callable

import torch

from leakloop.memory.counters import Phase, counter
from leakloop.memory.quiet import ignoring_warnings
from leakloop.watch.facts.loops import Work
from leakloop.watch.facts.peaks import Activity
from leakloop.watch.measure import lines
from leakloop.watch.measure.shield import AtReturn, Shield, has_compiled, is_compiling, never_compiled

EXPORTERS = ("export", "export_for_training", "draft_export")
MAX_MODULES_TO_HOOK = 8
MAX_IDLE_FORWARDS = 16
"""After that many forward passes in a row have told the listener nothing, modules go unheard until `wake`. In training,
one is enough, because the backward pass wakes them."""


@contextlib.contextmanager
def replaced(owner: object, name: str, wrap: Callable[[Any], Any]) -> Iterator[None]:
    """Wraps a function of PyTorch's for a while, if this release has it."""
    original = getattr(owner, name, None)
    if original is None:
        yield
        return
    setattr(owner, name, never_compiled(functools.wraps(original)(wrap(original))))
    try:
        yield
    finally:
        setattr(owner, name, original)


def _on_this_thread() -> Any:
    """An accelerator's backward pass, with its hooks, runs on a thread of autograd's, where no line is traced."""
    switch = getattr(torch.autograd, "set_multithreading_enabled", None)
    return switch(False) if switch is not None and lines.is_traced() else contextlib.nullcontext()


def _is_in_backward() -> bool:
    """A checkpoint runs its forward pass again there, and a hook may run a backward pass of its own."""
    if hasattr(torch._C, "_current_graph_task_id"):
        return bool(torch._C._current_graph_task_id() >= 0)
    # Before 2.0 only the stack tells.
    return any(
        frame.f_code.co_filename == torch.autograd.__file__ for frame, _ in traceback.walk_stack(sys._getframe(1))
    )


def _retains(arguments: tuple[Any, ...], options: dict[str, Any]) -> bool:
    """The arguments are those from `retain_graph` on."""
    return any([*arguments[:2], options.get("retain_graph"), options.get("create_graph")])


class TrainingEventHooks:
    def __init__(
        self, shield: Shield, listener: Callable[[Work], bool], before_backward: Callable[[object, bool, bool], None]
    ) -> None:
        """`listener` returns whether it had a use for the event.

        `before_backward` gets the roots, whether their graph is retained, and whether it is not `autograd.grad`."""
        self.activity = Activity.SETUP
        self.evaluation_began = self.forward_began = 0
        """These are marks of the counter."""
        self._idle_forwards = 0
        self._asleep_with_grad: bool | None = None
        self._has_stepped = False
        self._listener = listener
        self._before_backward = shield(before_backward)
        self._inner_modules: set[int] = set()
        self._outer_modules: dict[int, int] = {}
        """How many modules each has in it."""
        self._threads: set[int] = set()
        self._trained_modules: set[int] = set()
        self._on_forward = shield(self._hear_forward)
        self._on_phase = shield(self._hear_phase)
        self._forward_hook: Any = None

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        with contextlib.ExitStack() as undo:
            self._hook_modules()
            undo.callback(self._unhook_modules)
            undo.callback(self.wake)
            undo.enter_context(ignoring_warnings("Using `torch.compile.module.` when there are global hooks"))
            for name in EXPORTERS:
                undo.enter_context(replaced(getattr(torch, "export", None), name, self._without_module_hook))
            # Before 2.0 there is no such hook, and a backward pass is the best sign of training.
            optimizers = __import__("torch.optim.optimizer", fromlist=["Optimizer"])
            if register := getattr(optimizers, "register_optimizer_step_post_hook", None):
                undo.callback(register(self._after_step).remove)
                undo.callback(optimizers.register_optimizer_step_pre_hook(self._before_step).remove)
            undo.enter_context(replaced(torch.autograd, "backward", self._announcing))
            undo.enter_context(replaced(torch.autograd, "grad", self._observing))
            yield

    @never_compiled
    def _hook_modules(self) -> None:
        self._unhook_modules()
        self._forward_hook = torch.nn.modules.module.register_module_forward_pre_hook(self._before_forward)

    @never_compiled
    def _unhook_modules(self) -> None:
        if self._forward_hook is not None:
            self._forward_hook.remove()
        self._forward_hook = None

    @never_compiled
    def _unhook_during(self, call: types.FrameType) -> None:
        """Any global hook puts each call of a module on a slow path, and a model's inner modules tell us nothing."""
        hook, hooks = self._forward_hook, torch.nn.modules.module._global_forward_pre_hooks
        if call.f_trace is None and hook is not None and hook.id in hooks:
            del hooks[hook.id]
            call.f_trace = AtReturn(functools.partial(self._hook_again, hook))

    @never_compiled
    def _hook_again(self, hook: Any) -> None:
        if self._forward_hook is hook:
            torch.nn.modules.module._global_forward_pre_hooks[hook.id] = self._before_forward

    def _without_module_hook(self, export: Callable[..., Any]) -> Callable[..., Any]:
        """A strict export fails if there is any global hook on modules."""

        def wrapper(*arguments: Any, **options: Any) -> Any:
            self._unhook_modules()
            try:
                return export(*arguments, **options)
            finally:
                self._hook_modules()

        return wrapper

    @never_compiled
    def _before_forward(self, module: torch.nn.Module, _: object) -> None:
        if not is_compiling() and id(module) not in self._inner_modules and not _is_in_backward():
            self._on_forward(module)
            # Another thread's model would go unheard.
            if self._outer_modules.get(id(module), 0) > MAX_MODULES_TO_HOOK and len(self._threads) == 1:
                self._unhook_during(sys._getframe(1))

    @never_compiled
    def _before_step(self, *_: object) -> None:
        if not is_compiling():
            self._on_phase(Phase.OPTIMIZER, None)

    @never_compiled
    def _after_step(self, *_: object) -> None:
        if not is_compiling():
            self._on_phase(Phase.FORWARD, Work.STEP)

    def _announcing(self, backward: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*arguments: Any, **options: Any) -> Any:
            if is_compiling() or _is_in_backward():
                return backward(*arguments, **options)
            self._before_backward(arguments[:1], _retains(arguments[2:], options), True)
            self._on_phase(Phase.BACKWARD, None)
            finished = None
            try:
                with _on_this_thread():
                    result = backward(*arguments, **options)
                finished = Work.BACKWARD
                return result
            finally:
                self._on_phase(Phase.FORWARD, finished)

        return wrapper

    def _observing(self, grad: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*arguments: Any, **options: Any) -> Any:
            if not is_compiling() and not _is_in_backward():
                self._before_backward(arguments[:1], _retains(arguments[3:], options), False)
            return grad(*arguments, **options)

        return wrapper

    def _hear_forward(self, module: torch.nn.Module) -> None:
        if id(module) not in self._outer_modules:
            inner = [id(each) for each in module.modules() if each is not module]
            self._outer_modules[id(module)] = len(inner)
            self._inner_modules.update(inner)
        self._threads.add(threading.get_ident())
        if module.training:
            self._trained_modules.add(id(module))
        # A model that has never been in training mode may be trained all the same.
        trains = torch.is_grad_enabled() and (module.training or id(module) not in self._trained_modules)
        # A loss function, or a frozen model that serves a step of training, does not end the forward pass.
        if self.activity is not Activity.FORWARD and (module._modules or module._parameters):
            self._note_forward(is_evaluation=not trains)
        self._idle_forwards = 0 if self._listener(Work.FORWARD) else self._idle_forwards + 1
        # Compiled code is specialised on the global hooks, and would be compiled again.
        is_idle = self._idle_forwards > (0 if self.activity is Activity.FORWARD else MAX_IDLE_FORWARDS)
        if is_idle and len(self._threads) == 1 and not has_compiled():
            self._asleep_with_grad = torch.is_grad_enabled()
            self._unhook_modules()

    def wake(self) -> None:
        """Call this whenever the job may have turned to something else."""
        had_grad, self._asleep_with_grad, self._idle_forwards = self._asleep_with_grad, None, 0
        if had_grad is not None:
            self._hook_modules()
            if had_grad != torch.is_grad_enabled():
                self._note_forward(is_evaluation=had_grad)

    def _note_forward(self, is_evaluation: bool) -> None:
        self.forward_began = counter().mark()
        if is_evaluation and self.activity is not Activity.EVALUATION:
            self.evaluation_began = self.forward_began
        self.activity = Activity.EVALUATION if is_evaluation else Activity.FORWARD

    def _hear_phase(self, phase: Phase, finished: Work | None) -> None:
        self.wake()
        if phase is Phase.OPTIMIZER:
            self.activity = Activity.STEP if self._has_stepped else Activity.FIRST_STEP
        elif phase is Phase.BACKWARD or finished is not None:  # A pass that has raised stays the last activity.
            self.activity = Activity.BACKWARD if phase is Phase.BACKWARD else Activity.BETWEEN
        self._has_stepped |= finished is Work.STEP
        counter().set_phase(phase)
        if finished is not None:
            self._listener(finished)


Beats = TrainingEventHooks
"""Releases have had this name."""
