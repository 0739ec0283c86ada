import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(40):
    loss = model(torch.rand(4, 8)).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def evaluate():
    predictions = []
    for batch in range(20):
        out = model(torch.rand(4, 8))
        predictions.append(out)
    return torch.cat(predictions).mean().item()


print(evaluate())
