"""A list that is cut to its last entries."""

import torch
from torch import nn

model = nn.Linear(8, 4)
opt = torch.optim.SGD(model.parameters(), 0.1)
recent = []
for i in range(40):
    loss = model(torch.randn(4, 8)).pow(2).sum()
    opt.zero_grad()
    loss.backward()
    opt.step()
    recent.append(loss.detach())
    recent = recent[-100:]
