"""The list is bounded, but each entry holds the graph of all before it."""

import torch
from torch import nn

mix = nn.Linear(8, 8)
recent = [torch.zeros(4, 8)]
for i in range(25):
    recent.append(mix(recent[-1]).tanh())
    recent = recent[-3:]
