# leakloop: 1
# verdict: steady
# signature: liveness: saved output -> stray tensor
# defect: view-inplace-output
import torch

for i in range(100):
    (torch.rand(1, requires_grad=True) + 1)[::1].exp_()
