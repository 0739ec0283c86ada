# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in torch.autograd.graph._engine_run_backward, through a leaf
# closed step: torch
# seen in: 2.14.1 2.16.0
# cycle: Tensor.grad_fn -> NotImplemented.next_functions -> AccumulateGrad.variable -> NestedTensor's base or .grad -> back to Tensor
import torch

def step():
    t1 = torch.rand(4, 4)
    nested = torch.nested.nested_tensor([t1, t1[:2]], layout=torch.jagged, requires_grad=True)
    torch.autograd.grad(nested.values().sum(), nested, create_graph=True)

for i in range(100):
    step()
