# leakloop: 1
# verdict: steady
# signature: waste: ScatterReduceBackward0 saves src for nothing
# closed step: torch
# seen in: 2.14.1
import torch

x = torch.rand(4, 16, 64, 64, requires_grad=True)
index = torch.randint(2, x.shape)

def step():
    torch.zeros(2, 16, 64, 64).scatter_reduce(0, index, x + 1, "sum").sum().backward()

for i in range(100):
    step()
