# leakloop: 1
# verdict: steady
# signature: liveness: node -> stray tensor
# defect: output-as-gradient
import torch

for i in range(100):
    a = torch.rand(1, requires_grad=True)
    b = a + 1
    torch.autograd.grad(b, a, b, create_graph=True)
