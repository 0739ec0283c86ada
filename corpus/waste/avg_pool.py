# leakloop: 1
# verdict: steady
# signature: waste: AvgPool2DBackward0 saves self for nothing
# closed step: torch
# seen in: 2.14.1
import torch
import torch.nn.functional as F

x = torch.rand(4, 16, 64, 64, requires_grad=True)

def step():
    F.avg_pool2d(x + 1, 2).sum().backward()

for i in range(100):
    step()
