"""The script frees its own garbage."""

import torch
from torch import nn

model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 1))
opt = torch.optim.SGD(model.parameters(), 0.01)


def update(loss):
    opt.zero_grad()
    loss.backward()
    opt.step()


import gc


class Node:
    def __init__(self):
        self.me, self.x = self, torch.randn(4, 8)


for i in range(40):
    update(model(Node().x).sum())
    if i % 10 == 9:
        gc.collect()
