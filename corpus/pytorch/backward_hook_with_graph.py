# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in exp + forward + full_backward_hook + grad_with_graph
# closed step: torch
# seen in: 2.14.1 2.16.0
import torch
from torch import nn

def do_nothing(*arguments, **options):
    pass

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    module = nn.Linear(4, 4)
    module.register_full_backward_hook(do_nothing)
    loss = module(t1).square().sum()
    torch.autograd.grad(loss, module.weight, create_graph=True)

for i in range(100):
    step()
