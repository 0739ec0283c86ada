# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in torch.utils.checkpoint._checkpoint_impl, through a leaf
# closed step: torch
# seen in: 2.14.1 2.16.0
# cycle: Tensor.grad_fn -> CheckpointFunctionBackward.next_functions -> AccumulateGrad.variable -> back to Tensor
import torch
from torch.utils.checkpoint import checkpoint

def fn1(t1):
    t2 = t1.exp()
    torch.utils.swap_tensors(t2, t1)
    return t2

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    t1 = checkpoint(fn1, t1, use_reentrant=True)

for i in range(100):
    step()
