# leakloop: 1
# verdict: steady
# signature: liveness: hooks -> stray tensor
# defect: function-hook-graph
import torch

class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a):
        return a + 1

    @staticmethod
    def backward(ctx, b):
        return b

for i in range(100):
    c = torch.rand(1, requires_grad=True)
    d = Op.apply(c)
    d.register_hook(lambda e: None)
    torch.autograd.grad(d * d, c, create_graph=True)
