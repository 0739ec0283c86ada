"""The same tensor object gets ever larger data."""

import torch
from torch import nn


class Bank(nn.Module):
    def __init__(self):
        super().__init__()
        self.keys = nn.Parameter(torch.zeros(0, 4), requires_grad=False)

    def push(self, k):
        self.keys.data = torch.cat([self.keys.data, k.detach()])


model = nn.Linear(8, 4)
bank = Bank()
opt = torch.optim.SGD(model.parameters(), 0.1)
for step in range(30):
    y = model(torch.randn(4, 8))
    opt.zero_grad()
    y.sum().backward()
    opt.step()
    bank.push(y)
