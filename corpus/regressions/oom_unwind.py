# leakloop: 1
# verdict: steady
# signature: allocation-failure: lost storage
# defect: oom-unwind
import torch

a = torch.rand(2, 2, requires_grad=True)
for i in range(100):
    (a @ a).sum().backward()
