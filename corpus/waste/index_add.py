# leakloop: 1
# verdict: steady
# signature: waste: IndexAddBackward0 saves source for nothing
# closed step: torch
# seen in: 2.14.1
import torch

x = torch.rand(4, 16, 64, 64, requires_grad=True)
index = torch.tensor([0, 1, 1, 0])

def step():
    torch.zeros(2, 16, 64, 64).index_add(0, index, x + 1).sum().backward()

for i in range(100):
    step()
