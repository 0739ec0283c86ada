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

def step():
    try:
        t1 = torch.nn.Parameter(torch.rand(4, 4))
    except Exception:
        pass
    try:
        t2 = Casts.apply(t1, t1)
    except Exception:
        pass
    try:
        t2 = t2 + t2
    except Exception:
        pass

for i in range(100):
    step()
