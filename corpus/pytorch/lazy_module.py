# leakloop: 1
# verdict: steady
# signature: steady-state: collectable leak in torch.nn.modules.lazy.LazyModuleMixin.__init__, through ._forward_pre_hooks
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
# cycle: LazyBatchNorm1d._forward_pre_hooks -> back to LazyBatchNorm1d
import torch
from torch import nn

def step():
    module = nn.LazyBatchNorm1d()

for i in range(100):
    step()
