# leakloop: 1
# verdict: steady
# signature: steady-state: regional heap leak in fake_mode + layer
# closed step: torch
# seen in: 2.14.1 2.16.0
import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode

def step():
    module = nn.BatchNorm1d(4)

with FakeTensorMode(allow_non_fake_inputs=True):
    for i in range(100):
        step()
