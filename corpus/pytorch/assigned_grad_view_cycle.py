# leakloop: 1
# verdict: steady
# signature: steady-state: a cycle through .grad and a saved tensor and a view's base
# torch: 1.13.1 2.4.1 2.14.1 2.16.0
import torch

for i in range(100):
    a = torch.rand(1)
    a.grad = a @ torch.rand(1, 1, requires_grad=True)
