# leakloop: 1
# verdict: steady
# signature: liveness: backward keeps too much
# defect: function-error-zeros
import torch

class Op(torch.autograd.Function):
    @staticmethod
    def forward(ctx, a):
        return a + 1, a + 2

    @staticmethod
    def backward(ctx, b, c):
        raise RuntimeError

for i in range(100):
    try:
        Op.apply(torch.rand(1, requires_grad=True))[0].backward()
    except RuntimeError:
        pass
