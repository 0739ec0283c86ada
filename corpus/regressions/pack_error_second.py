# leakloop: 1
# verdict: steady
# signature: liveness: lost saved
# defect: pack-error-second
import torch
from torch import nn

def a(b):
    if not b.requires_grad:
        raise RuntimeError

for i in range(100):
    try:
        with torch.autograd.graph.saved_tensors_hooks(a, a):
            torch.conv2d(torch.rand(1, 1, 1), nn.Parameter(torch.rand(1, 1, 1, 1)).transpose(0, 1))
    except RuntimeError:
        pass
