# leakloop: 1
# verdict: grows
# signature: crash: assertion `old_fn` in variable.cpp
# torch: 2.0.0 2.4.1 2.14.1 2.16.0
import torch

class Op_a(torch.autograd.Function):
    @staticmethod
    def forward(b, c, d):
        e.detach_()
        return c

e = torch.rand(1, requires_grad=True)
for i in range(100):
    e.retain_grad()
    e.mul_(Op_a.apply(e, 1))
