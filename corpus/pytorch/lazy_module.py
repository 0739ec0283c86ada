# leakloop: 1
# verdict: steady
# signature: steady-state: collectable leak in lazy_layer
# closed step: torch
# seen in: 2.14.1 2.16.0
import torch
from torch import nn

def step():
    module = nn.LazyBatchNorm1d()

for i in range(100):
    step()
