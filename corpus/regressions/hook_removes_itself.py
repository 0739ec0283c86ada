# leakloop: 1
# verdict: steady
# signature: liveness: hooks -> stray tensor
# defect: hook-removes-itself
import torch

def a(b, c=1):
    pass

for i in range(100):
    d = torch.rand(1, requires_grad=True)
    e = d + d
    f = e.register_hook(lambda g: f.remove())
    e.register_hook(a)
    torch.autograd.grad(e.exp(), e, create_graph=True)
