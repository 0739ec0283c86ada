# leakloop: 1
# verdict: steady
# signature: liveness: tensor -> stray tensor
# defect: detach-keeps-graph
import torch

for i in range(100):
    a = (torch.rand(1, requires_grad=True) + 1).detach()
