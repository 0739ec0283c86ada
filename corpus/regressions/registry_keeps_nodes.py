# leakloop: 1
# verdict: steady
# signature: liveness: context -> stray node
# defect: registry-keeps-nodes
import torch

for i in range(100):
    torch.rand(1, requires_grad=True).sum()
