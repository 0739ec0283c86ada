# leakloop: 1
# verdict: steady
# signature: x: x
# closed step: torch
# seen in: 2.14.1
import torch

def step():
    a, b = torch.rand(2, requires_grad=True).chunk(2)
    b.register_hook(a.mul)

for i in range(100):
    step()
