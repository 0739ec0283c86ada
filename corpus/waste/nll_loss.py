# leakloop: 1
# verdict: steady
# signature: waste: NllLoss2DBackward0 saves self for nothing
# closed step: torch
# seen in: 2.14.1
import torch
import torch.nn.functional as F

x = torch.rand(4, 16, 64, 64, requires_grad=True)
target = torch.randint(16, (4, 64, 64))

def step():
    F.nll_loss(x + 1, target).backward()

for i in range(100):
    step()
