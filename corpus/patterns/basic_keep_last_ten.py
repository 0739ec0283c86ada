# leakloop: 1
# verdict: steady
# A bounded history rises, then levels off.
from collections import deque

import torch

w = torch.rand(32, 16, requires_grad=True)
recent = deque(maxlen=10)
for i in range(1000):
    x = torch.rand(8, 32)
    loss = torch.tanh(x @ w).sum()
    recent.append(loss)
