# leakloop: 1
# verdict: grows
# signature: liveness: context -> pending gradient
# defect: backward-error-queue
import torch
import torch.nn.functional as F

a = torch.rand((), requires_grad=True)

def b(c):
    torch.autograd.grad(c, a)

for i in range(100):
    a.register_hook(b)
    try:
        a.backward()
    except RuntimeError:
        pass
