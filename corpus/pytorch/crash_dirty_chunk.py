# leakloop: 1
# verdict: error
# signature: crash: assertion `creation_meta == CreationMeta::DEFAULT` in variable.cpp
# torch: 1.13.1 2.0.0 2.4.1
import torch

class Op_a(torch.autograd.Function):
    @staticmethod
    def forward(ctx, b, c):
        ctx.mark_dirty(b)
        return b

for i in range(100):
    d, e = torch.rand(2).chunk(2)
    Op_a.apply(d, torch.rand(1, requires_grad=True))
