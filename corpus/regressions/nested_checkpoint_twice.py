# leakloop: 1
# verdict: grows
# signature: liveness: checkpoint -> recomputed
# defect: nested-checkpoint-twice
import torch
from torch.utils.checkpoint import checkpoint

def a(b, c=1):
    return b * b.exp()

d = torch.rand(1, requires_grad=True)

def e(f, c=1):
    checkpoint(a, d, use_reentrant=False).backward(create_graph=True)
    return d.grad

for i in range(100):
    checkpoint(e, d, use_reentrant=False).backward(retain_graph=True)
