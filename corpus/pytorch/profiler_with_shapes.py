# leakloop: 1
# verdict: steady
# signature: steady-state: collectable leak in func_grad + profiler
# closed step: torch
# seen in: 2.14.1 2.16.0
import torch

def summed(function, x):
    return function(x).sum()

def fn1(t1):
    return t1

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    with torch.profiler.profile(record_shapes=True):
        t1 = torch.func.grad(summed, 1)(fn1, t1)

for i in range(100):
    step()
