# leakloop: 1
# verdict: steady
# signature: steady-state: collectable leak in parametrization
# closed step: torch
# seen in: 2.14.1 2.16.0
import torch
from torch import nn
from torch.nn.utils import parametrize

def step():
    module = nn.Linear(4, 4)
    parametrize.register_parametrization(module, 'weight', nn.Tanh())

for i in range(100):
    step()
