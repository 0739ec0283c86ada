# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in torch._tensor.Tensor.register_hook, through a leaf and the closure inner_hook
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
# cycle: Tensor -> inner_hook captures grad_fns -> AccumulateGrad.variable -> back to Tensor
import torch
from torch.autograd import graph

def do_nothing(*arguments, **options):
    pass

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    graph.register_multi_grad_hook([t1, t1], do_nothing)

for i in range(100):
    step()
