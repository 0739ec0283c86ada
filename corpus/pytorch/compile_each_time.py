# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded heap leak in compile_each_time
# closed step: torch
# seen in: 2.14.1 2.16.0
import torch

def fn1(t1):
    return t1

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    t2 = torch.compile(fn1, backend='eager')(t1)

for i in range(100):
    step()
