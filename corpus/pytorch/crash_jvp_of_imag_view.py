# leakloop: 1
# verdict: steady
# signature: crash: assertion `!this_view_meta->has_fw_view()` in autograd_meta.cpp
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
import torch

def fn1(t1):
    t2 = t1.t()
    return t2

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    t2 = torch.complex(t1, t1).conj().imag
    t3 = torch.func.jvp(fn1, (t2,), (t1,))[0]

for i in range(100):
    step()
