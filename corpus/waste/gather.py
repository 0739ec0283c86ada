# leakloop: 1
# verdict: steady
# signature: waste: GatherBackward0 saves self for nothing
# closed step: torch
# seen in: 2.14.1
import torch

x = torch.rand(4, 16, 64, 64, requires_grad=True)
index = torch.randint(64, (4, 16, 64, 1))

def step():
    (x + 1).gather(3, index).sum().backward()

for i in range(100):
    step()
