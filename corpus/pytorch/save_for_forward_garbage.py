# leakloop: 1
# verdict: steady
# signature: steady-state: collectable leak through ctx.saved_for_forward
# closed step: torch
# seen in: 2.4.1 2.14.1 2.16.0
# cycle: Tensor.grad_fn -> ctx.saved_for_forward of ExpBackward -> back to Tensor
import torch
from torch.utils.checkpoint import checkpoint

class Exp(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        y = x.exp()
        ctx.save_for_backward(y)
        ctx.save_for_forward(y)
        return y

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.saved_tensors[0]

w = torch.rand(4, 4, requires_grad=True)
for i in range(100):
    checkpoint(Exp.apply, w, use_reentrant=False).sum().backward()
