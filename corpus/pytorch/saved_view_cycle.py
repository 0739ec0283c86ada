# leakloop: 1
# verdict: steady
# signature: steady-state: a cycle through a saved tensor and a view's base
# torch: 1.13.1 2.4.1 2.14.1 2.16.0
import torch

for i in range(100):
    a = torch.rand(1, 4).sum(dim=0)
    a.div_(torch.cat([a @ torch.rand(4, 2, requires_grad=True), torch.ones(2)]))
