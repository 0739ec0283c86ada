# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak cured by no_early_stop
# closed step: torch
# seen in: 2.14.1 2.16.0
import torch
from torch.utils.checkpoint import checkpoint

class SavesTwoForForward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        outputs = x.sinh(), x.cosh()
        ctx.save_for_backward(*outputs)
        ctx.save_for_forward(*outputs)
        return outputs

    @staticmethod
    def backward(ctx, first, second):
        return first * ctx.saved_tensors[1] + second * ctx.saved_tensors[0]

    @staticmethod
    def jvp(ctx, tangent):
        return tangent * ctx.saved_tensors[1], tangent * ctx.saved_tensors[0]

def fn1(t1):
    t2 = SavesTwoForForward.apply(t1)[0]
    return t2

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    t2 = checkpoint(fn1, t1, use_reentrant=False)
    try:
        t2.sum().backward()
    except Exception:
        pass

for i in range(100):
    step()
