# leakloop: 1
# verdict: steady
# signature: liveness: view -> stray node
# defect: retained-view-history
import torch

for i in range(100):
    a = torch.rand(1, requires_grad=True).t()
    a.retain_grad()
    with torch.no_grad():
        a[::1] *= i
    a.sum()
