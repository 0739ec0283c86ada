# leakloop: 1
# verdict: steady
# signature: liveness: saved output -> stray tensor
# defect: dirty-view-saved
import torch

class Op_a(torch.autograd.Function):
    @staticmethod
    def forward(ctx, b, c):
        ctx.mark_dirty(b)
        ctx.save_for_backward(b, c)
        return b

for i in range(100):
    Op_a.apply(torch.rand(1)[:1], torch.rand(1, requires_grad=True))
