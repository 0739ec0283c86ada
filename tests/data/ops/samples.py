"""Ops in Python, each of which leaks on some operands, or only seems to."""

import functools
import itertools

import torch

KEPT, PLANS = [], {}
CALLS = itertools.count()


def keeps_if(condition, x):
    if condition(x):
        KEPT.append(torch.ones(3))
    return x * 2


def keeps_seldom(x):
    return keeps_if(lambda _: next(CALLS) % 40 == 39, x)


class KeepsWideOutput(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, weight):
        if x.shape[-1] != weight.shape[0]:
            raise ValueError("the sizes must agree")
        ctx.save_for_backward(x, weight)
        y = x * weight
        if x.shape[-1] > 16:
            ctx.y = y
        return y

    @staticmethod
    def backward(ctx, gradient):
        x, weight = ctx.saved_tensors
        return gradient * weight, (gradient * x).sum(0)


class KeepsNanGradient(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, gradient):
        if gradient.isnan().any():
            KEPT.append(gradient.detach())
        return gradient * 2


class KeepsHalf(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.kept = []

    def forward(self, x):
        if x.dtype == torch.float16:
            self.kept.append(x.detach())
        return x * 2


class RemembersLastInput(torch.nn.Module):
    def forward(self, x):
        self.last = x.detach() * 2
        return x * 2


def planned(x):
    return x * PLANS.setdefault(x.shape, torch.ones(x.shape))


@functools.lru_cache(maxsize=100)
def plan(shape):
    return torch.ones(shape)


def planned_with_bound(x):
    return x * plan(x.shape)


def convolved(x):
    return torch.conv2d(x.reshape(1, 1, 1, -1).expand(2, 2, 4, -1), torch.ones(2, 2, 4, 4), padding=2)
