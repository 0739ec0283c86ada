# leakloop: 1
# verdict: steady
# signature: waste: ComplexBackward0 saves real for nothing
# closed step: torch
# seen in: 2.14.1
import torch

x = torch.rand(4, 16, 64, 64, requires_grad=True)

def step():
    torch.complex(x + 1, x).real.sum().backward()

for i in range(100):
    step()
