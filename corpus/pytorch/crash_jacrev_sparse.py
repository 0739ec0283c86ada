# leakloop: 1
# verdict: steady
# signature: crash: assertion `maybe_level.has_value()` in PlumbingHelper.h
# closed step: torch
# seen in: 2.14.1 2.16.0
import torch

def fn1(t1):
    sparse = t1.to_sparse()
    t2 = t1 * sparse.sum()
    return t2

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    t2 = torch.func.jacrev(fn1)(t1)[0, 0]

for i in range(100):
    step()
