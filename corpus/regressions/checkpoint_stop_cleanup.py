# leakloop: 1
# verdict: steady
# signature: liveness: node -> stray tensor
# defect: checkpoint-stop-cleanup
import torch
from torch.utils.checkpoint import checkpoint

class Op_a(torch.autograd.Function):
    @staticmethod
    def forward(ctx, b, c):
        d = b[...]
        ctx.save_for_backward(d, c)
        return d, c
    @staticmethod
    def backward(ctx, e, f):
        ctx.saved_tensors

def g(h, j=1):
    return Op_a.apply(h, torch.rand(1, requires_grad=True))[1]

for i in range(100):
    try:
        checkpoint(g, torch.rand(1), use_reentrant=False).backward()
    except RuntimeError:
        pass
