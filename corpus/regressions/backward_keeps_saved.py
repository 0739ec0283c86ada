# leakloop: 1
# verdict: steady
# signature: backward: backward keeps too much
# defect: backward-keeps-saved
import torch

a = torch.rand(1, requires_grad=True)
for i in range(100):
    (b,) = torch.autograd.grad(a.exp(), a, create_graph=True)
    b.backward()
