"""A NumPy array pins the tensor that it shows."""

import torch
from torch import nn

model = nn.Linear(8, 64)
rows = []
with torch.no_grad():
    for i in range(30):
        y = model(torch.randn(4, 8))
        rows.append(y[0, :2].numpy())
