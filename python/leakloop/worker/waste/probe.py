"""Calls one node again and again, with other values in place of a saved tensor, and sees whether anything changes."""

from __future__ import annotations

import contextlib
import enum
import math
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch

from leakloop.worker.waste.flow import Flow
from leakloop.worker.waste.graph import Node, copy_of, is_plain, tensors_in, without_repeats

Values = dict[str, torch.Tensor]
Derivative = Callable[[Values], list[torch.Tensor]]

BRIEF_FILLINGS = 2
CONSTANTS = (0.0, 1.0, -1.0, 1e-6, math.inf, -math.inf)


class Use(enum.Enum):
    VALUES = enum.auto()
    SECOND_DERIVATIVE = enum.auto()
    SHAPE = enum.auto()
    NONE = enum.auto()
    UNKNOWN = enum.auto()


def seed_everything() -> None:
    """A step or a derivative that draws random numbers then draws the same ones."""
    random.seed(0)
    torch.default_generator.manual_seed(0)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed_all(0)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(0)


def are_equal(first: list[torch.Tensor], second: list[torch.Tensor]) -> bool:
    return len(first) == len(second) and all(
        a.shape == b.shape and bool(((a == b) | ((a != a) & (b != b))).all()) for a, b in zip(first, second)
    )


def values_of(tensors: list[Any]) -> list[torch.Tensor]:
    return [each.detach().to_dense() for each in tensors_in(tensors)]


def fillings_of(tensor: torch.Tensor, thresholds: list[float]) -> Iterator[torch.Tensor]:
    """The most telling come first. NaN spreads through arithmetic, but compares as false, so it is never enough."""
    part, generator = without_repeats(tensor), torch.Generator().manual_seed(1)

    def spread() -> torch.Tensor:
        """These have either sign, and sizes from 1/1000 to 1000."""
        sizes = 10 ** (6 * torch.rand(part.shape, generator=generator, device="cpu") - 3)
        return sizes * torch.randn(part.shape, generator=generator, device="cpu").sign()

    def fillings() -> Iterator[Any]:
        if part.dtype == torch.bool:
            yield from (~part, spread() > 0, True, False)
        elif part.is_floating_point() or part.is_complex():
            yield from (math.nan, spread(), -part, *CONSTANTS, *thresholds)
            yield from ((low + high) / 2 for low, high in zip(thresholds, thresholds[1:]))
        else:  # These may be indices, so they stay within their own range.
            yield from (part.min(), part.max(), part.flip(-1))

    for filling in fillings():
        yield torch.empty_like(part).copy_(torch.as_tensor(filling, device="cpu")).expand(tensor.shape)


class Probe:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._gradients: list[torch.Tensor] = []
        self._flow: Flow | None = None

    @property
    def _real(self) -> Values:
        return {name: slot.tensor for name, slot in self._node.slots.items() if is_plain(slot.tensor)}

    def _draw_gradients(self) -> list[torch.Tensor]:
        """They are small whole numbers, whose sums are exact in whatever order a GPU's threads add them."""
        device = max(self._real.values(), key=lambda each: each.device.type != "cpu").device
        generator, gradients = torch.Generator().manual_seed(2), []
        for output in self._node.raw._input_metadata:
            whole = 2 * torch.randint(-2, 2, (2, *output.shape), generator=generator, device="cpu") + 1
            gradients.append(
                (whole[0] + 1j * whole[1] if output.dtype.is_complex else whole[0]).to(device, output.dtype)
            )
        return gradients

    @contextlib.contextmanager
    def _standing_in(self, values: Values) -> Iterator[Values]:
        """The node gets copies, and its `ctx` is put back, because a derivative may change either."""
        attributes = dict(vars(self._node.raw)) if self._node.is_python else {}
        copies = {name: copy_of(each) for name, each in values.items()}
        for name, each in copies.items():
            self._node.slots[name].stand_in = each
        seed_everything()
        try:
            yield copies
        finally:
            for slot in self._node.slots.values():
                slot.stand_in = None
            if self._node.is_python:
                vars(self._node.raw).clear()
                vars(self._node.raw).update(attributes)

    def _first_derivative(self, values: Values) -> list[torch.Tensor]:
        with self._standing_in(values), torch.no_grad():
            return values_of(self._node([each.clone() for each in self._gradients]))

    def _both_derivatives(self, values: Values) -> list[torch.Tensor]:
        edges = [torch.autograd.graph.GradientEdge(*each) for each in self._node.raw.next_functions if each[0]]
        with self._standing_in(values), torch.enable_grad():
            gradients = [each.clone().requires_grad_() for each in self._gradients]
            first = self._node([each.clone() for each in gradients])
            roots = [each for each in first if each.requires_grad]
            weights = [torch.randn_like(each) for each in roots]
            second: list[Any] = []
            with contextlib.suppress(RuntimeError):  # Many ops have none.
                second += torch.autograd.grad(roots, gradients + edges, weights, retain_graph=True, allow_unused=True)
            return values_of([first, second])

    def follow(self) -> set[str] | None:
        """The slots whose values are seen to reach a wanted gradient. There is no answer if the node cannot be
        called, or has nothing to compute."""
        try:
            self._gradients = self._draw_gradients()
            with self._standing_in(self._real) as copies, torch.no_grad():
                gradients = [each.clone() for each in self._gradients]
                with Flow(copies) as flow:
                    results = self._node(gradients)
                flow.note_results(results)
                is_empty = any(each.numel() == 0 for each in gradients + results)
                del gradients, results
                flow.note_side_effects()
        except Exception:
            return None
        self._flow = flow
        return None if is_empty else flow.used

    def _contexts(self, name: str, count: int) -> Iterator[Values]:
        """A tensor may matter only where another has some value, as under a mask that is empty for this input. A
        kernel does not check its indices, so those stay as they are."""
        yield self._real
        others = {
            other: list(fillings_of(each, []))[0 if each.dtype == torch.bool else 1 :]
            for other, each in self._real.items()
            if count and other != name and (each.dtype == torch.bool or each.is_floating_point() or each.is_complex())
        }
        for place in range(count if others else 0):
            yield {**self._real, **{other: each[place] for other, each in others.items()}}

    def _matters(self, derivative: Derivative, name: str, fillings: list[torch.Tensor], contexts: int) -> bool | None:
        assert self._flow is not None
        is_telling = False
        for values in self._contexts(name, contexts):
            try:
                expected = derivative(values)
            except Exception:
                continue
            try:
                differs = any(not are_equal(derivative({**values, name: each}), expected) for each in fillings)
            except Exception:
                return True
            if differs:  # That may be because the derivative is not deterministic.
                return True if are_equal(derivative(values), expected) else None
            # A kernel that gives only zeros may have masked everything.
            may_be_zero = name not in self._flow.in_kernels
            is_telling |= all((each.isfinite() & ((each != 0) | may_be_zero)).any() for each in expected)
        has_changed = any(not are_equal([each], [self._real[name]]) for each in fillings)
        return False if is_telling and has_changed else None

    def _uses_shape(self, name: str) -> bool:
        """A kernel does not check what a forward pass has checked, so it is never given another shape."""
        assert self._flow is not None
        if name in self._flow.in_ops:  # Outside a kernel, it has gone only into a gradient that nobody wants.
            return name in self._flow.in_kernels
        try:
            without = self._first_derivative({**self._real, name: self._real[name].new_empty(0)})
        except Exception:
            return True
        return not are_equal(without, self._first_derivative(self._real))

    def use_of(self, name: str, is_thorough: bool) -> Use:
        """`follow` comes first. A brief look can only raise a suspicion."""
        assert self._flow is not None
        numbers = [each for each in [*self._flow.thresholds, *self._node.constants()] if type(each) in (int, float)]
        fillings = fillings_of(self._real[name], sorted({float(each) for each in numbers}))
        first = [each for _, each in zip(range(BRIEF_FILLINGS), fillings)]
        matters = self._matters(self._first_derivative, name, first, 4 * is_thorough)
        if is_thorough and not matters:
            later = self._matters(self._first_derivative, name, list(fillings), 0)
            matters = later or matters
        if matters is not False:
            return Use.VALUES if matters else Use.UNKNOWN
        if not is_thorough:
            return Use.NONE
        # A second derivative may multiply by a zero that stands for no gradient, so these fillings are finite.
        finite = [each for each in fillings_of(self._real[name], []) if each.isfinite().all()][:3]
        if self._matters(self._both_derivatives, name, finite, 0):
            return Use.SECOND_DERIVATIVE
        return Use.SHAPE if self._uses_shape(name) else Use.NONE
