# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak cured by no_early_stop
# closed step: torch
# seen in: 2.14.1 2.16.0
import torch
from torch.utils.checkpoint import checkpoint

class SinhCosh(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        outputs = x.sinh(), x.cosh()
        ctx.save_for_backward(*outputs)
        ctx.save_for_forward(*outputs)
        return outputs

    @staticmethod
    def backward(ctx, first, second):
        sinh, cosh = ctx.saved_tensors
        return first * cosh + second * sinh

w = torch.rand(4, 4, requires_grad=True)
for i in range(100):
    sinh, cosh = checkpoint(SinhCosh.apply, w, use_reentrant=False)
    (sinh + cosh).sum().backward()
