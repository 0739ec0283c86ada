from collections import deque

import torch

model = torch.nn.Linear(8, 2)
recent = deque(maxlen=30)
for step in range(30):
    output = model(torch.randn(4, 8))
    output.sum().backward()
    recent.append(output.detach())
