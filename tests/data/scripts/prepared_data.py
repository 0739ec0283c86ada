import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
samples = []
for _ in range(200):
    samples.append(torch.rand(4, 8))
for x in samples[:40]:
    loss = model(x).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
