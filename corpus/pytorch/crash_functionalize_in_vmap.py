# leakloop: 1
# verdict: steady
# signature: crash: assertion `!at::functionalization::impl::isFunctionalTensor(tensor)` in FunctionalizeInterpreter.cpp
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
import torch
from torch import nn

def fn1(t1):
    module = nn.Linear(4, 4)
    return t1

def fn2(t1):
    t2 = torch.func.functionalize(fn1)(t1)
    return t2

def fn3(t1):
    t2 = torch.func.vmap(fn2)(torch.stack([t1, t1]))[0]
    return t2

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    t2 = torch.func.functionalize(fn3)(t1)

for i in range(100):
    step()
