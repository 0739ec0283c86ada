# leakloop: 1
# verdict: steady
# signature: crash: assertion `out != nullptr` in variable.cpp
# torch: 2.0.0 2.4.1 2.14.1 2.16.0
import torch

class Pair(torch.autograd.Function):
    @staticmethod
    def forward(ctx, b, c):
        return b, c + 1

for i in range(100):
    d = Pair.apply((), torch.rand((), requires_grad=True))[1]
    d.retain_grad()
    d.exp_()
