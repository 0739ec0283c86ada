# leakloop: 1
# verdict: steady
# signature: liveness: backward records another graph
import torch

class Op_a(torch.autograd.Function):
    @staticmethod
    def forward(ctx, b, c):
        ctx.save_for_backward(c)
        return b
    @staticmethod
    def backward(ctx, d):
        e, *f = ctx.saved_tensors
        torch.autograd.grad(d.requires_grad_(), d)
        with torch.inference_mode():
            return d + e, d

for i in range(100):
    g = torch.rand(1, requires_grad=True)
    Op_a.apply(Op_a.apply(g, g), g).backward()
