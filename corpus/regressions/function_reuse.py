# leakloop: 1
# verdict: steady
# signature: liveness: lost saved
# defect: function-reuse
import torch

class Op_a(torch.autograd.Function):
    @staticmethod
    def forward(ctx, b, c):
        ctx.save_for_backward(c)
        return b

d = torch.rand(1, requires_grad=True)
for i in range(100):
    e = Op_a.apply(d, d)
