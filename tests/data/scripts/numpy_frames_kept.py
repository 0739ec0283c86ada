import numpy as np
import torch

policy = torch.nn.Linear(64, 2)
optimizer = torch.optim.SGD(policy.parameters(), lr=0.01)
seen = []
for step in range(30):
    frame = torch.from_numpy(np.random.rand(64).astype(np.float32))
    optimizer.zero_grad()
    policy(frame).pow(2).sum().backward()
    optimizer.step()
    seen.append(frame)
