import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
bank = torch.zeros(0, 1)
for step in range(30):
    out = model(torch.rand(4, 8))
    optimizer.zero_grad()
    out.mean().backward()
    optimizer.step()
    bank = torch.cat([bank, out.detach()])
