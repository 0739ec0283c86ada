"""Takes down what a script first learns from, so that a trial can tell whether a change has harmed its training."""

from __future__ import annotations

import importlib.util
import random
from collections.abc import Iterable
from typing import Any

import torch

MAX_PASSES = 64


def _summary(tensors: Iterable[torch.Tensor | None]) -> list[float]:
    """Two sums for each tensor, of which the second changes if its elements change places."""
    numbers = []
    with torch.no_grad():
        for tensor in tensors:
            values = torch.zeros(0) if tensor is None else tensor.to_dense().cpu().flatten().abs().double()
            numbers += [float(values.sum()), float(values.cumsum(0).sum())]
    return numbers


def _leaves_behind(roots: list[torch.Tensor]) -> list[torch.Tensor]:
    nodes = [each.grad_fn for each in roots if each.grad_fn is not None]
    seen = set(nodes)
    for node in nodes:
        fresh = dict.fromkeys(each for each, _ in node.next_functions if each is not None and each not in seen)
        seen.update(fresh)
        nodes += fresh
    return [node.variable for node in nodes if hasattr(node, "variable")]


def record_first_step(numbers: list[float]) -> None:
    """Seeds the generators, and then adds to `numbers` each loss and each gradient until the first optimizer step.

    In a script without an optimizer, only the first backward pass counts. For the second step, it counts which
    parameters get a gradient."""
    torch.manual_seed(0)
    random.seed(0)
    if importlib.util.find_spec("numpy") is not None:
        importlib.import_module("numpy").random.seed(0)
    backward = torch.autograd.backward
    losses: list[list[float]] = []
    steps: dict[int, int] = {}

    def recording_backward(tensors: Any, *arguments: Any, **options: Any) -> Any:
        if steps or len(losses) >= MAX_PASSES:
            return backward(tensors, *arguments, **options)
        roots = [each for each in ([tensors] if torch.is_tensor(tensors) else tensors) if torch.is_tensor(each)]
        losses.append(_summary(roots))
        result = backward(tensors, *arguments, **options)
        if len(losses) == 1:
            numbers.extend(losses[0] + sorted(_summary(each.grad for each in _leaves_behind(roots))))
        return result

    def before_step(optimizer: torch.optim.Optimizer, *_: object) -> None:
        if not steps:
            numbers.extend(each for loss in losses[1:] for each in loss)
        # A script may make an optimizer in each iteration.
        if len(steps) < MAX_PASSES or id(optimizer) in steps:
            steps[id(optimizer)] = count = steps.get(id(optimizer), 0) + 1
            gradients = [each.grad for group in optimizer.param_groups for each in group["params"]]
            if count <= 2 and len(steps) <= 2:
                numbers.extend(_summary(gradients) if count == 1 else (float(each is None) for each in gradients))

    torch.autograd.backward = recording_backward
    optimizers = importlib.import_module("torch.optim.optimizer")
    if register := getattr(optimizers, "register_optimizer_step_pre_hook", None):
        register(before_step)
