# leakloop: 1
# verdict: steady
# A Function that saves its inputs, applied twice an iteration.
import torch

class Project(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w):
        ctx.save_for_backward(x, w)
        return x @ w.t()

    @staticmethod
    def backward(ctx, grad):
        x, w = ctx.saved_tensors
        return grad @ w, grad.t() @ x


x = torch.rand(4000, 3000, requires_grad=True)
w = torch.rand(3000, 3000, requires_grad=True)
upstream = torch.rand(4000, 3000)
for i in range(10000):
    out = Project.apply(x, w) + Project.apply(x, w)
    out.backward(upstream)
    x.data = x.data - 0.01 * x.grad.data
    x.grad.zero_()
