# leakloop: 1
# verdict: steady
# signature: x: x
# torch: 2.14.1
import torch

class Pair(torch.autograd.Function):
    @staticmethod
    def forward(ctx, b, c):
        return b, c + 1

for i in range(100):
    d = Pair.apply((), torch.rand((), requires_grad=True))[1]
    d.retain_grad()
    d.exp_()
