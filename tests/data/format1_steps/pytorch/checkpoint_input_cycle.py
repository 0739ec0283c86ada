# leakloop: 1
# verdict: steady
# signature: steady-state: a cycle through saved-tensor hooks
# torch: 1.13.1 2.4.1 2.14.1 2.16.0
import torch
from torch.utils.checkpoint import checkpoint

def a(b, c=1):
    return b.exp()

for i in range(100):
    d = torch.rand(1)
    d.sub_(checkpoint(a, d @ torch.rand(1, 1, requires_grad=True), use_reentrant=False))
