# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak cured by detaching_save_on_cpu
# closed step: torch
# seen in: 2.14.1 2.16.0
import torch
from torch.autograd import graph

def step():
    with graph.save_on_cpu():
        t1 = torch.rand(4, 4, requires_grad=True)
        t2 = t1.exp()

for i in range(100):
    step()
