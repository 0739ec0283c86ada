# leakloop: 1
# verdict: steady
# signature: liveness: node -> stray tensor
# defect: data-under-view
import torch

for i in range(100):
    a = torch.rand(2, requires_grad=True) + 1
    b = a[:1]
    a.data = torch.rand(2)
    b.add_(1)
