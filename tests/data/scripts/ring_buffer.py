import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)


class Replay:
    def __init__(self, capacity):
        self.capacity = capacity
        self.entries = []

    def push(self, entry):
        self.entries.append(entry)
        if len(self.entries) > self.capacity:
            self.entries.pop(0)


replay = Replay(500)
for step in range(30):
    x = torch.rand(4, 8)
    replay.push(x)
    loss = model(x).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
