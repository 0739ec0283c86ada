# leakloop: 1
# verdict: steady
# signature: liveness: checkpoint -> recomputed
# defect: checkpoint-unused
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

a = torch.rand(1, requires_grad=True)

def b(c, d=1):
    return a * torch.rand(1) + c.exp()

for i in range(100):
    e = 1 + a
    (f,) = torch.autograd.grad(checkpoint(b, e, use_reentrant=False), e, create_graph=True)
