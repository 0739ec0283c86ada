import numpy as np
import torch

model = torch.nn.Linear(8, 2)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for length in range(1, 31):
    rows = torch.from_numpy(np.ones((length, 8), np.float32))
    optimizer.zero_grad()
    model(rows).sum().backward()
    optimizer.step()
