# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in torch.autograd.graph.save_on_cpu.__init__.pack_to_cpu, through PySavedVariableHooks
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
# cycle: Tensor.grad_fn -> ExpBackward0 -> PySavedVariableHooks -> back to Tensor
import torch
from torch.autograd import graph

def step():
    with graph.save_on_cpu():
        t1 = torch.rand(4, 4, requires_grad=True)
        t2 = t1.exp()

for i in range(100):
    step()
