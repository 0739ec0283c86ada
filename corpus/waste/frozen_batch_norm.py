# leakloop: 1
# verdict: steady
# signature: waste: NativeBatchNormBackward0 saves input for nothing
# closed step: torch
# seen in: 2.14.1
import torch
from torch import nn

x = torch.rand(4, 16, 64, 64, requires_grad=True)
norm = nn.BatchNorm2d(16).eval().requires_grad_(False)

def step():
    norm(x + 1).sum().backward()

for i in range(100):
    step()
