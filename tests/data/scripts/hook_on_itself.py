"""A hook captures its own tensor."""

import torch
from torch import nn

model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 1))
opt = torch.optim.SGD(model.parameters(), 0.01)


def update(loss):
    opt.zero_grad()
    loss.backward()
    opt.step()


for i in range(20):

    def run():
        h = model[0](torch.randn(4, 8))
        h.register_hook(lambda g: g * h.sign())
        return model[2](h).sum()

    update(run())
