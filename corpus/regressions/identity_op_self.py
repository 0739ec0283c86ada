# leakloop: 1
# verdict: steady
# signature: liveness: tensor -> itself
# defect: identity-op-self
import torch

for i in range(100):
    torch.rand(1, requires_grad=True).float()
