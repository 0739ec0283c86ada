# leakloop: 1
# verdict: steady
# signature: crash: assertion `creation_meta == CreationMeta::DEFAULT` in variable.cpp
# torch: 1.13.1
import torch

class Op_a(torch.autograd.Function):
    @staticmethod
    def forward(ctx, b, c):
        pass

class Op_d(torch.autograd.Function):
    @staticmethod
    def forward(ctx, e, f):
        ctx.mark_dirty(e)
        return e

for i in range(100):
    Op_d.apply(Op_d.apply(torch.rand(1), Op_a), torch.rand(1, requires_grad=True))
