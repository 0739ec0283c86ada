"""A ring buffer in a dict."""

import torch
from torch import nn

model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 1))
opt = torch.optim.SGD(model.parameters(), 0.01)


def update(loss):
    opt.zero_grad()
    loss.backward()
    opt.step()


ring = {}
for i in range(25):
    x = torch.randn(4, 8)
    update(model(x).sum())
    ring[i % 1000] = x
