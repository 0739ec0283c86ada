# leakloop: 1
# verdict: steady
# signature: x: x
# closed step: torch
# seen in: 2.14.1
import torch
from torch.utils.checkpoint import checkpoint

def step():
    t1 = torch.rand(4, 4, requires_grad=True) + 1
    checkpoint(torch.exp_, t1, use_reentrant=False)

for i in range(100):
    step()
