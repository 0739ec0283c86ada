# leakloop: 1
# verdict: steady
# signature: steady-state: collectable leak in torch.fx, through its own objects
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
# and: steady-state: unbounded leak in torch.fx, held by its own records
# cycle: type_repr captures type_repr -> back to type_repr
import torch
from torch import nn

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    module = nn.Linear(4, 4)
    t2 = torch.fx.symbolic_trace(module)(t1)

for i in range(100):
    step()
