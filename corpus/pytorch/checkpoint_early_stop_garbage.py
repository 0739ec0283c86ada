# leakloop: 1
# verdict: steady
# signature: steady-state: collectable leak through ctx.to_save
# torch: 2.4.1
# cycle: Tensor.grad_fn -> ctx.to_save of Op_aBackward -> back to Tensor
import torch
from torch.utils.checkpoint import checkpoint

class Op_a(torch.autograd.Function):
    @staticmethod
    def forward(ctx, b, c):
        d = b.exp()
        ctx.save_for_backward(d)
        return d, c
    @staticmethod
    def backward(ctx, e, f):
        ctx.saved_tensors
        return e, None

g = torch.rand(1, requires_grad=True)

def h(j, k=1):
    return Op_a.apply(j, g)

for i in range(100):
    torch.autograd.grad(checkpoint(h, g, use_reentrant=False), g)
