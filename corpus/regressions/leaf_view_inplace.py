# leakloop: 1
# verdict: steady
# signature: teardown: cycle
# defect: leaf-view-inplace
import torch

for i in range(100):
    try:
        torch.rand(1, requires_grad=True)[::1] = 1
    except RuntimeError:
        pass
