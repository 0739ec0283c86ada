"""The holder is a list that has no name yet."""

import torch
from torch import nn

model = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, 4)).eval()
batches = torch.randn(40, 16, 8)
outs = [model(b) for b in batches]
print(torch.cat(outs).shape)
