# leakloop: 1
# verdict: steady
# closed step: torch
import torch

class Casts(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu", cast_inputs=torch.bfloat16)
    def forward(ctx, x, y):
        ctx.save_for_backward(x, y)
        return x @ y

    @staticmethod
    @torch.amp.custom_bwd(device_type="cpu")
    def backward(ctx, gradient):
        x, y = ctx.saved_tensors
        return gradient @ y.t(), x.t() @ gradient

def fn1(t1):
    return t1

def step():
    try:
        with torch.autograd.profiler.record_function('name'):
            t1 = torch.rand(4, 4, requires_grad=True)
            t1 = Casts.apply(t1, t1)
            t2 = t1.t()
            try:
                t2.sum().backward()
            except Exception:
                pass
    except Exception:
        pass
    try:
        t3 = torch.func.vmap(fn1, chunk_size=1)(torch.stack([t2, t2]))[0]
    except Exception:
        pass
    try:
        t3 = Casts.apply(t3, t2)
    except Exception:
        pass

for i in range(100):
    step()
