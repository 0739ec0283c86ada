# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak held by Logger.filters
# closed step: torch
# seen in: 2.4.1 2.14.1 2.16.0
# held by: torch.testing._internal.logging_tensor.logger -> Logger.filters -> list -> GatherTraceback
import torch
from torch.utils.checkpoint import checkpoint

def fn1(t1):
    return t1

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    t2 = checkpoint(fn1, t1, use_reentrant=False, debug=True)

for i in range(100):
    step()
