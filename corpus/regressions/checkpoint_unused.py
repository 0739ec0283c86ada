# leakloop: 1
# verdict: steady
# signature: liveness: checkpoint -> recomputed
# defect: checkpoint-unused
import torch
from torch.utils.checkpoint import checkpoint

a = torch.rand(1, requires_grad=True)

def b(c, d=1):
    (c.sort()[1] * a).backward()

for i in range(100):
    checkpoint(b, a, use_reentrant=False)
