# leakloop: 1
# verdict: steady
# signature: liveness: saved output -> stray tensor
# defect: hooks-inside-checkpoint
import torch
from torch.utils.checkpoint import checkpoint

def a(b):
    with torch.autograd.graph.saved_tensors_hooks(lambda c: c.detach(), lambda c: c):
        return b.exp()

for i in range(100):
    checkpoint(a, torch.rand(1, requires_grad=True), use_reentrant=False)
