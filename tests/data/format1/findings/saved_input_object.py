# leakloop: 1
# verdict: steady
# signature: liveness: saved -> input object
# defect: saved-input-object
import torch

for i in range(100):
    a = torch.rand(1, requires_grad=True).sum()
    a.sub_(a * a)
