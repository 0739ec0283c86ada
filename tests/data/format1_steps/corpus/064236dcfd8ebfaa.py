# leakloop: 1
# verdict: steady
# closed step: torch
import torch
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode
from torch.autograd import graph
import torch.nn.functional as F
from torch.autograd import forward_ad

def fn1(t1):
    with FlopCounterMode(display=False):
        t2 = torch.rand(4, 4, requires_grad=True)
    return t2

def fn2(t1):
    t1.sum().backward()
    raise RuntimeError

def fn3(t1):
    with graph.allow_mutation_on_saved_tensors():
        t1 = F.dropout(t1)
    with forward_ad.dual_level():
        t2 = forward_ad.unpack_dual(fn2(forward_ad.make_dual(t1, t1))).tangent.clone()
    return t2

def step():
    try:
        t1 = torch.rand(4, 4, requires_grad=True)
    except Exception:
        pass
    try:
        t2 = checkpoint(fn1, t1, use_reentrant=False, early_stop=False)
    except Exception:
        pass
    try:
        t3 = checkpoint(fn3, t1, use_reentrant=False, preserve_rng_state=False)
    except Exception:
        pass

for i in range(100):
    step()
