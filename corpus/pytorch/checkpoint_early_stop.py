# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak through ctx.saved_for_forward
# closed step: torch
# seen in: 2.4.1 2.14.1 2.16.0
# cycle: Tensor.grad_fn -> ctx.saved_for_forward of SinhCoshBackward -> back to Tensor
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
