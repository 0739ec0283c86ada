import weakref

import torch

model = torch.nn.Linear(8, 2)
for step in range(30):
    output = model(torch.randn(4, 8)).detach()
    weakref.finalize(output, len, output)
