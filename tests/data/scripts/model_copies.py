"""Copies of the model, whose storages Python makes itself."""

import copy, torch
from torch import nn

model = nn.Linear(8, 4)
opt = torch.optim.SGD(model.parameters(), 0.1)
league = []
for step in range(30):
    opt.zero_grad()
    model(torch.randn(4, 8)).sum().backward()
    opt.step()
    league.append(copy.deepcopy(model))
