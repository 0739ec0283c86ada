# leakloop: 1
# verdict: steady
# signature: liveness: lost storage
# defect: piece-assigned
import torch

for i in range(100):
    torch.rand(2, requires_grad=True).chunk(2)[0].data = torch.rand(1)
