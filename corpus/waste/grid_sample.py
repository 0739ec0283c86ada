# leakloop: 1
# verdict: steady
# signature: waste: GridSampler2DBackward0 saves input for nothing
# closed step: torch
# seen in: 2.14.1
import torch
import torch.nn.functional as F

x = torch.rand(4, 16, 64, 64, requires_grad=True)
grid = torch.rand(4, 8, 8, 2)

def step():
    F.grid_sample(x + 1, grid, align_corners=False).sum().backward()

for i in range(100):
    step()
