"""Averaging starts late in the run."""

import torch
from torch import nn

model = nn.Linear(8, 4)
opt = torch.optim.SGD(model.parameters(), 0.1)
avg = 0
for step in range(40):
    y = model(torch.randn(4, 8))
    loss = y.sum()
    opt.zero_grad()
    loss.backward()
    opt.step()
    if step >= 28:
        avg = avg + model.weight.exp()
