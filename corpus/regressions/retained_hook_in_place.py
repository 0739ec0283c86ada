# leakloop: 1
# verdict: steady
# signature: liveness: node -> stray tensor
# defect: retained-hook-in-place
import torch

for i in range(100):
    a = torch.rand(1, requires_grad=True) + 1
    a.retain_grad()
    a.register_hook(lambda b: None)
    a.add_(1)
