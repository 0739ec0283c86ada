import functools

import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)


@functools.lru_cache(maxsize=4096)
def mask_for(x):
    return (x > 0.5).float()


for step in range(30):
    x = torch.rand(4, 8)
    loss = model(x * mask_for(x)).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
