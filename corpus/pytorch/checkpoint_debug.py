# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded heap leak in checkpoint_debug
# closed step: torch
# seen in: 2.14.1 2.16.0
import torch
from torch.utils.checkpoint import checkpoint

def fn1(t1):
    return t1

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    t2 = checkpoint(fn1, t1, use_reentrant=False, debug=True)

for i in range(100):
    step()
