# leakloop: 1
# verdict: steady
# signature: steady-state: regional leak in allow_mutation + exp
# closed step: torch
# seen in: 2.14.1 2.16.0
import torch
from torch.autograd import graph

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    t1 = t1.exp()

with graph.allow_mutation_on_saved_tensors():
    for i in range(100):
        step()
