# leakloop: 1
# verdict: steady
# closed step: torch
import torch
from torch.autograd import forward_ad

def fn1(t1):
    t1.lerp_(t1, 0.5)
    return t1

def step():
    try:
        t1 = torch.rand(4, 4, requires_grad=True)
    except Exception:
        pass
    try:
        t1 = t1.sin()
    except Exception:
        pass
    try:
        with forward_ad.dual_level():
            t2 = fn1(forward_ad.make_dual(t1, t1))
    except Exception:
        pass

for i in range(100):
    step()
