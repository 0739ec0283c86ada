# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in torch.utils.checkpoint._CachingTorchDispatchMode.__torch_dispatch__, through .val and PySavedVariableHooks
# closed step: torch
# seen in: 2.14.1 2.16.0
# cycle: Tensor.grad_fn -> ExpBackward0 -> PySavedVariableHooks -> pack_hook captures frame -> _CheckpointFrame.recompute_fn -> recompute_fn captures recompute_context -> _CachedTorchDispatchMode.storage -> _VersionWrapper.val -> Tensor's base or .grad -> Tensor's base or .grad -> back to Tensor
import torch
from torch.utils.checkpoint import checkpoint
import functools
import torch.utils.checkpoint as checkpointing

def selective(policy):
    return functools.partial(checkpointing.create_selective_checkpoint_contexts, policy)

def save_everything(context, op, *arguments, **options):
    return checkpointing.CheckpointPolicy.MUST_SAVE

def fn1(t1):
    t2 = t1.exp()
    sparse = torch.sparse_compressed_tensor([0, 1, 2, 3, 4], [1, 0, 3, 2], t2[0], (4, 4), layout=torch.sparse_csr)
    return t2

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    t1 = checkpoint(fn1, t1, use_reentrant=False, context_fn=selective(save_everything))

for i in range(100):
    step()
