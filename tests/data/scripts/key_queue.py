"""A tensor that is cut to its last rows."""

import torch
from torch import nn

model = nn.Linear(8, 4)
opt = torch.optim.SGD(model.parameters(), 0.1)
bank = torch.zeros(0, 4)
for step in range(30):
    y = model(torch.randn(4, 8))
    opt.zero_grad()
    y.sum().backward()
    opt.step()
    bank = torch.cat([bank, y.detach()])[-4096:]
