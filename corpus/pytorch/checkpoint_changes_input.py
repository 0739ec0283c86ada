# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak through .saved_args and PySavedVariableHooks
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
# cycle: Tensor.grad_fn -> ExpBackward0 -> PySavedVariableHooks -> pack_hook captures frame -> _CheckpointFrame.saved_args -> SavedTensor -> back to Tensor
import torch
from torch.utils.checkpoint import checkpoint

def step():
    t1 = torch.rand(4, 4, requires_grad=True) + 1
    checkpoint(torch.exp_, t1, use_reentrant=False)

for i in range(100):
    step()
