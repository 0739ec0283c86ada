# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak through a saved output
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
# cycle: Tensor.grad_fn -> ExpBackward's saved tensor -> Tensor's base or .grad -> back to Tensor
import torch

class Exp(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        y = x.exp()
        ctx.save_for_backward(y.t())
        return y

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.saved_tensors[0].t()

def step():
    Exp.apply(torch.rand(4, 4, requires_grad=True))

for i in range(100):
    step()
