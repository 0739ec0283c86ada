# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in exp + forward + full_backward_hook + grad_with_graph
# closed step: torch
# seen in: 2.14.1 2.16.0
import torch
from torch import nn

def refuse(*arguments, **options):
    raise RuntimeError

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    module = nn.Linear(4, 4)
    module.register_full_backward_hook(refuse)
    t2 = module(t1)
    t3 = t2.exp()
    try:
        t3 = torch.autograd.grad(t3.sum(), t1, create_graph=True, materialize_grads=True)[0]
    except Exception:
        pass

for i in range(100):
    step()
