# leakloop: 1
# verdict: steady
# closed step: torch
import torch
import torch.utils.checkpoint as checkpointing

def fn1(t1):
    t2 = t1.exp()
    return t2

def step():
    try:
        t1 = torch.rand(4, 4, requires_grad=True)
    except Exception:
        pass
    try:
        t2 = checkpointing.checkpoint_sequential([fn1, torch.sin, fn1], 2, t1, use_reentrant=True)
    except Exception:
        pass

for i in range(100):
    step()
