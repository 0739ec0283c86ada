"""Takes down what a script computes, so that a trial can tell whether a change has harmed it."""

from __future__ import annotations

import contextlib
import importlib.util
import random
from collections.abc import Iterable
from typing import Any

import torch
from torch.utils._pytree import tree_flatten

from leakloop.watch.measure.shield import is_compiling, never_compiled


def _summary(tensors: Iterable[torch.Tensor | None]) -> list[float]:
    """Two sums for each tensor, of which the second changes if its elements change places."""
    numbers = []
    with torch.no_grad(), contextlib.suppress(RuntimeError):  # A transform's tensors have no values to read.
        for tensor in tensors:
            values = (
                torch.zeros(0)
                if tensor is None
                else tensor.to_dense().cpu().flatten().to(torch.cdouble if tensor.is_complex() else torch.double).abs()
            )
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


def record_results(numbers: list[float]) -> None:
    """Seeds the generators, and then sums up in `numbers` each output of a module, each loss and each gradient."""
    torch.manual_seed(0)
    random.seed(0)
    if importlib.util.find_spec("numpy") is not None:
        importlib.import_module("numpy").random.seed(0)
    backward = torch.autograd.backward

    def recording_backward(tensors: Any, *arguments: Any, **options: Any) -> Any:
        roots = [each for each in ([tensors] if torch.is_tensor(tensors) else tensors) if torch.is_tensor(each)]
        numbers.extend(_summary(roots))
        result = backward(tensors, *arguments, **options)
        numbers.extend(sorted(_summary(each.grad for each in _leaves_behind(roots))))
        return result

    @never_compiled
    def after_forward(_module: torch.nn.Module, _inputs: object, output: object) -> None:
        if not is_compiling():
            numbers.extend(_summary(filter(torch.is_tensor, tree_flatten(output)[0])))

    torch.autograd.backward = recording_backward
    torch.nn.modules.module.register_module_forward_hook(after_forward)
