"""Ops that waste memory, and sound ones that look as if they did."""

import os

import numpy as np
import torch
from torch import nn
from torch.autograd import Function


def function(name, forward, backward):
    return type(name, (Function,), {"forward": staticmethod(forward), "backward": staticmethod(backward)})


def saving(name, forward, backward):
    """`forward` gives the result and the tensors to save, and `backward` takes the gradient and those."""

    def save(ctx, x):
        result, *saved = forward(x)
        ctx.save_for_backward(*saved)
        return result

    return function(name, save, lambda ctx, gradient: backward(gradient, *ctx.saved_tensors))


class Product(Function):
    """Each factor is needed only for the other's gradient."""

    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(x, weight)
        return x * weight

    @staticmethod
    def backward(ctx, gradient):
        x, weight = ctx.saved_tensors
        return gradient * weight, gradient * x


class ThriftyProduct(Function):
    @staticmethod
    def forward(ctx, x, weight):
        ctx.save_for_backward(x if ctx.needs_input_grad[1] else None, weight if ctx.needs_input_grad[0] else None)
        return x * weight

    @staticmethod
    def backward(ctx, gradient):
        return tuple(None if each is None else gradient * each for each in reversed(ctx.saved_tensors))


class OnlyOneChoice(Function):
    """It saves in vain only if the first and the third input require grad, and no other."""

    @staticmethod
    def forward(ctx, a, b, c, d):
        ctx.save_for_backward(a if ctx.needs_input_grad == (True, False, True, False) else None)
        return a + b + c + d

    @staticmethod
    def backward(ctx, gradient):
        return (gradient,) * 4


class OnCtx(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.slopes = [x.cos()]
        ctx.scale = torch.tensor(1.0)
        return x.sin()

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.slopes[0] * ctx.scale


class DecidesInForward(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.is_clipped = bool((x.abs() > 100).any())
        ctx.save_for_backward(x)
        return x.clamp(-100, 100)

    @staticmethod
    def backward(ctx, gradient):
        return gradient * (ctx.saved_tensors[0].abs() <= 100) if ctx.is_clipped else gradient


class ClearsCtx(Function):
    @staticmethod
    def forward(ctx, x):
        ctx.slope = x.cos()
        return x.sin()

    @staticmethod
    def backward(ctx, gradient):
        slope, ctx.slope = ctx.slope, None
        return gradient * slope


FUSED_GRADIENT = torch.zeros(())


def into_fused_gradient(gradient, x):
    FUSED_GRADIENT.add_((gradient * x).sum())
    return gradient


def under_mask(gradient, x, mask):
    return torch.where(mask, gradient * x, gradient) if mask.any() else gradient


def through_numpy(gradient, x):
    return gradient * torch.from_numpy(np.asarray(np.abs(x.detach().numpy()) < 50))


Tail = saving("Tail", lambda x: (x[:, -1].exp(), x[:, -1]), lambda g, last: nn.functional.pad((g * last.exp())[:, None], (63, 0)))
Doubled = saving("Doubled", lambda x: (2 * x, x), lambda g, x: 2 * g)
Summed = saving("Summed", lambda x: (x.sum(0), x), lambda g, x: g.expand(x.shape))
Unread = function("Unread", lambda ctx, x: ctx.save_for_backward(x) or 2 * x, lambda ctx, g: 2 * g)
Dithered = saving("Dithered", lambda x: (2 * x, x), lambda g, x: 2 * g + torch.randn_like(g))
Scratch = function("Scratch", lambda ctx, x: x.repeat(9, 1)[: len(x)], lambda ctx, g: g)
TwiceDifferentiable = saving(
    "TwiceDifferentiable", lambda x: (x.sin(), x.cos(), x), lambda g, cos, x: g * (x.cos() if torch.is_grad_enabled() else cos)
)

SOUND = [
    DecidesInForward,
    ClearsCtx,
    saving("Rectified", lambda x: (x.relu(), x), lambda g, x: g * ~(x < 0)),
    saving("WideClip", lambda x: (x.clamp(-1e6, 1e6), x), lambda g, x: g.masked_fill(x.abs() > 1e6, 0)),
    saving("NarrowBand", lambda x: (x + 0, x), lambda g, x: g.masked_fill((x > 7.25) & (x < 7.2501), 0)),
    saving("KernelBand", lambda x: (x + 0, x), lambda g, x: g - torch.ops.aten.hardtanh_backward(g, x, 7.25, 7.26)),
    saving("NanOnly", lambda x: (x.nan_to_num(), x), lambda g, x: g * (x == x)),
    saving("EmptyMask", lambda x: (x + 0, x, x > 1e9), under_mask),
    saving("Fused", lambda x: (x + 0, x), into_fused_gradient),
    saving("InNumpy", lambda x: (x + 0, x), through_numpy),
    saving("Sorted", lambda x: tuple(x.sort(0)), lambda g, order: torch.zeros_like(g).scatter(0, order, g)),
    saving("Noisy", lambda x: (x.sin(), x), lambda g, x: g * x.cos() + os.urandom(1)[0]),
    saving("Halves", lambda x: (x + 0, *x.chunk(8)), lambda g, *parts: g * torch.cat(parts).cos()),
    saving("InPlaceOnSaved", lambda x: (x.sin(), x.cos()), lambda g, slope: slope.mul_(g)),
]


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.conv1, self.norm1 = nn.Conv2d(width, width, 3, padding=1), nn.BatchNorm2d(width)
        self.conv2, self.norm2 = nn.Conv2d(width, width, 3, padding=1), nn.BatchNorm2d(width)

    def forward(self, x):
        return (x + self.norm2(self.conv2(self.norm1(self.conv1(x)).relu()))).relu()


def resnet():
    return nn.Sequential(nn.Conv2d(3, 8, 3), Block(8), nn.Conv2d(8, 16, 3, stride=2), Block(16))
