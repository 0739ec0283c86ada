# leakloop: 1
# verdict: steady
# closed step: torch
import torch

class SetsUpContext(torch.autograd.Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(x, y):
        return x * y

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx, gradient):
        x, y = ctx.saved_tensors
        return gradient * y, gradient * x

from torch.autograd import forward_ad

def fn1(t1):
    return t1

def step():
    try:
        t1 = torch.rand(4, 4, requires_grad=True)
    except Exception:
        pass
    try:
        t2 = t1.sin()
    except Exception:
        pass
    try:
        t2 = t2 * t1
    except Exception:
        pass
    try:
        t3 = SetsUpContext.apply(t1, t1)
    except Exception:
        pass
    try:
        t4 = torch.func.jacfwd(fn1)(t3)[0, 0]
    except Exception:
        pass
    try:
        with torch.autocast('cpu', enabled=False):
            try:
                t5 = torch.autograd.grad(t2.sum(), t2, create_graph=True, materialize_grads=True)[0]
            except Exception:
                pass
    except Exception:
        pass

with forward_ad.dual_level():
    for i in range(100):
        step()
