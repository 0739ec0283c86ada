"""Two lines change the buffer, and the second ties the graph to it."""

import torch
from torch import nn


class Codebook(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("usage", torch.zeros(8))

    def forward(self, x):
        probs = x.softmax(-1)
        self.usage.mul_(0.9)
        self.usage.add_(probs.mean(0), alpha=0.1)
        return x


model = nn.Sequential(nn.Linear(8, 8), Codebook(), nn.Linear(8, 1))
opt = torch.optim.Adam(model.parameters())
for step in range(30):
    opt.zero_grad()
    model(torch.randn(16, 8)).sum().backward()
    opt.step()
