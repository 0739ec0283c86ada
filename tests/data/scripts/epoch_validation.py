import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
history = {"valid": []}
for epoch in range(8):
    for batch in range(10):
        loss = model(torch.rand(4, 8)).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    score = model(torch.rand(20, 8)).mean()
    history["valid"].append(score)
