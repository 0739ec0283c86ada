# leakloop: 1
# verdict: grows
# An output stored on ctx and its node own each other.
import torch

class Exp(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        y = x.exp()
        ctx.y = y
        return y

    @staticmethod
    def backward(ctx, grad):
        y = ctx.y
        return grad * y


w = torch.rand(16, 16, requires_grad=True)
for i in range(1000):
    Exp.apply(w).sum().backward()
