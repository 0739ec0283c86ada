# leakloop: 1
# verdict: steady
# signature: steady-state: garbage in a cycle through a saved tensor
# torch: 1.13.1
import torch
from torch.utils.checkpoint import checkpoint

def a(b, c=1):
    try:
        (b * b).backward()
    except RuntimeError:
        pass
    b * b

for i in range(100):
    checkpoint(a, torch.rand(1, requires_grad=True).exp(), use_reentrant=False)
