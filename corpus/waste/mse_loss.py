# leakloop: 1
# verdict: steady
# signature: waste: the result of MseLossBackward0 keeps a much larger storage
# closed step: torch
# seen in: 2.14.1
import torch
import torch.nn.functional as F

x = torch.rand(4, 16, 64, 64, requires_grad=True)
target = torch.rand_like(x)

def step():
    F.mse_loss(x, target).backward()

for i in range(100):
    step()
