"""The optimizer does not clear the embedding's gradient."""

import torch
from torch import nn

emb = nn.Embedding(5000, 8, sparse=True)
head = nn.Linear(8, 1)
opt = torch.optim.SGD(head.parameters(), 0.1)
for step in range(30):
    opt.zero_grad()
    head(emb(torch.arange(6) + 6 * step)).sum().backward()
    opt.step()
