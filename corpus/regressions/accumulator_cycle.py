# leakloop: 1
# verdict: steady
# signature: liveness: tensor -> stray node
# defect: accumulator-cycle
import torch

for i in range(100):
    1 + torch.rand(1, requires_grad=True)
