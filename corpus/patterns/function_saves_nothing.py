# leakloop: 1
# verdict: steady
# A Function that saves nothing, applied twice an iteration.
import torch

class Pass(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.clone()

    @staticmethod
    def backward(ctx, grad):
        return grad


x = torch.rand(40, 30, requires_grad=True)
upstream = torch.rand(40, 30)
for i in range(10000):
    out = Pass.apply(x) + Pass.apply(x)
    out.backward(upstream)
    x.grad.zero_()
