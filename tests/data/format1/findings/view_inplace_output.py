# leakloop: 1
# verdict: steady
# signature: liveness: saved -> result object
# defect: view-inplace-output
import torch

for i in range(100):
    (torch.rand(1, requires_grad=True) + 1)[::1].exp_()
