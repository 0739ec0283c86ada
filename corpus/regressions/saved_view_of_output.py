# leakloop: 1
# verdict: steady
# signature: liveness: saved input -> stray tensor
# defect: saved-view-of-output
import torch

class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a):
        b = a + 1
        ctx.save_for_backward(b[:1])
        return b

for i in range(100):
    Op.apply(torch.rand(2, requires_grad=True))
