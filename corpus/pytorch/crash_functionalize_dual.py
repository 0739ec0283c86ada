# leakloop: 1
# verdict: steady
# signature: crash: assertion `InferenceMode::is_enabled() && primal.is_inference() && tangent.is_inference()` in AutogradComposite.cpp
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
import torch
from torch.autograd import forward_ad

def fn1(t1):
    return t1

def fn2(t1):
    with forward_ad.dual_level():
        t1 = fn1(forward_ad.make_dual(t1, t1))
    return t1

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    t1 = torch.func.functionalize(fn2, remove='mutations_and_views')(t1)

for i in range(100):
    step()
