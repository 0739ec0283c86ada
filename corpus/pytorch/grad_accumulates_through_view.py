# leakloop: 1
# verdict: steady
# signature: steady-state: a chain from a variable
# torch: 1.13.1
import torch

a = torch.rand(1, requires_grad=True)
for i in range(100):
    b = torch.rand(1)
    b.reshape(-1).add_(a)
    torch.autograd.grad(b * b, a, create_graph=True)
