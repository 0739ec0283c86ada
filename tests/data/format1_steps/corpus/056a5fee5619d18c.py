# leakloop: 1
# verdict: steady
# closed step: torch
import torch

def fn1(t1):
    return t1

def step():
    try:
        t1 = torch.rand(4, 4, requires_grad=True)
    except Exception:
        pass
    try:
        t1 = torch.no_grad()(fn1)(t1)
    except Exception:
        pass

for i in range(100):
    step()
