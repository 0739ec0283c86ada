# leakloop: 1
# verdict: steady
# signature: x: x
# closed step: torch
# seen in: 2.14.1
import torch
from torch.autograd import graph

def do_nothing(*arguments, **options):
    pass

def step():
    t1 = torch.rand(4, 4, requires_grad=True).exp()
    graph.register_multi_grad_hook([t1, t1], do_nothing)

for i in range(100):
    step()
