# leakloop: 1
# verdict: steady
# A Function that saves its inputs, applied twice an iteration.
import torch
from torch import nn
from torch.autograd import Function, Variable


class Project(Function):
    @staticmethod
    def forward(ctx, x, w):
        ctx.save_for_backward(x, w)
        return x @ w.t()

    @staticmethod
    def backward(ctx, grad):
        x, w = ctx.saved_variables
        return grad @ w, grad.t() @ x


class Twice(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.w = nn.Parameter(torch.rand(width, width))

    def forward(self, x):
        return Project.apply(x, self.w) + Project.apply(x, self.w)


def main():
    x = Variable(torch.rand(4000, 3000), requires_grad=True)
    model = Twice(3000)
    upstream = torch.rand(4000, 3000)
    for i in range(10000):
        out = model(x)
        out.backward(upstream)
        x.data = x.data - 0.01 * x.grad.data
        x.grad.zero_()


if __name__ == "__main__":
    main()
