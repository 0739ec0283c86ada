# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak through .weight and PySavedVariableHooks
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
# cycle: Tensor.grad_fn -> WeightNormInterfaceBackward0 -> PySavedVariableHooks -> pack_hook captures frame -> _CheckpointFrame.recompute_fn -> recompute_fn captures fn -> Linear.weight -> back to Tensor
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    module = nn.Linear(4, 4)
    nn.utils.weight_norm(module)
    t2 = checkpoint(module, t1, use_reentrant=False)

for i in range(100):
    step()
