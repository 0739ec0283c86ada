"""Tensors that come back from pickle and torch.load."""

import io, pickle, torch
from torch import nn

model = nn.Linear(8, 4)
got = []
for step in range(30):
    y = model(torch.randn(4, 8)).detach()
    b = io.BytesIO()
    torch.save(y, b)
    b.seek(0)
    got.append((pickle.loads(pickle.dumps(y)), torch.load(b)))
