# leakloop: 1
# verdict: steady
# closed step: torch
import torch

def step():
    try:
        t1 = torch.rand(4, 4, requires_grad=True)
    except Exception:
        pass
    try:
        t2 = torch.autograd.grad(t1.sum(), t1, create_graph=True, materialize_grads=True)[0]
    except Exception:
        pass
    try:
        t1 = t1 + t2
    except Exception:
        pass

for i in range(100):
    step()
