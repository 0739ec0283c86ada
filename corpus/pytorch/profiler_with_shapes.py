# leakloop: 1
# verdict: steady
# signature: steady-state: collectable leak in torch.profiler.profiler.profile.__init__, through .action_map
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
# cycle: profile.action_map -> back to profile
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
