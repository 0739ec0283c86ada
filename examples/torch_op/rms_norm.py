"""A custom op for PyTorch, in a healthy version and in one that leaks. docs/your-op.md goes through both."""

from typing import Any

import torch


class RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, eps: float) -> torch.Tensor:
        scale = (x.square().mean(-1, keepdim=True) + eps).rsqrt()
        y = x * scale
        ctx.save_for_backward(y, scale)
        return y

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor, None]:
        y, scale = ctx.saved_tensors
        return scale * (grad - y * (grad * y).mean(-1, keepdim=True)), None


class LeakyRmsNorm(torch.autograd.Function):
    """It keeps its output on `ctx` and lets go of it in `backward`, so it leaks only where backward never runs."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, eps: float) -> torch.Tensor:
        ctx.scale = (x.square().mean(-1, keepdim=True) + eps).rsqrt()
        ctx.y = x * ctx.scale
        return ctx.y

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor, None]:
        y, ctx.y = ctx.y, None
        return ctx.scale * (grad - y * (grad * y).mean(-1, keepdim=True)), None
