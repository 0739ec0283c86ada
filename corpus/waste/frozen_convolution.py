# leakloop: 1
# verdict: steady
# signature: waste: ConvolutionBackward0 saves input for nothing
# closed step: torch
# seen in: 2.14.1
import torch
from torch import nn

x = torch.rand(4, 16, 64, 64, requires_grad=True)
conv = nn.Conv2d(16, 16, 3).requires_grad_(False)

def step():
    conv(x + 1).sum().backward()

for i in range(100):
    step()
