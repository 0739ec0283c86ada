# leakloop: 1
# verdict: steady
# signature: waste: PowBackward1 saves result for nothing
# closed step: torch
# seen in: 2.14.1
import torch

x = torch.rand(4, 16, 64, 64, requires_grad=True)
exponent = torch.rand(64)

def step():
    (x**exponent).sum().backward()

for i in range(100):
    step()
