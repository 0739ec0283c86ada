# leakloop: 1
# verdict: steady
# signature: crash: SIGSEGV in backward, at torch::autograd::Engine::evaluate_function < torch::autograd::Engine::thread_main
# closed step: torch
# seen in: 2.4.1 2.14.1 2.16.0
import torch

class InPlace(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.mark_dirty(x.exp_())
        return x, x, x.exp()

    @staticmethod
    def backward(ctx, first, second, third):
        return first

def step():
    t1 = InPlace.apply(torch.rand(4, 4, requires_grad=True).clone())[0]
    t1.retain_grad()
    t1[0] = t1[0]
    t1.sum().backward()

for i in range(100):
    step()
