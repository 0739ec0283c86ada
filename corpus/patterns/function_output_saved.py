# leakloop: 1
# verdict: steady
# An output stored with save_for_backward makes no cycle.
import torch

class Exp(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        y = x.exp()
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx, grad):
        (y,) = ctx.saved_tensors
        return grad * y


w = torch.rand(16, 16, requires_grad=True)
for i in range(1000):
    Exp.apply(w).sum().backward()
