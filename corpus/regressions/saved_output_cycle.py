# leakloop: 1
# verdict: steady
# signature: liveness: saved -> own node
# defect: saved-output-cycle
import torch

for i in range(100):
    torch.rand(1, requires_grad=True).exp()
