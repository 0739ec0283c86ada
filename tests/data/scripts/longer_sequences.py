import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(30):
    x = torch.rand(4 + step, 8)
    out = model(x)
    optimizer.zero_grad()
    out.mean().backward()
    optimizer.step()
