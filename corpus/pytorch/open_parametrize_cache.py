# leakloop: 1
# verdict: steady
# signature: x: x
# closed step: torch
# seen in: 2.14.1
import torch
from torch import nn
from torch.nn.utils import parametrizations, parametrize

def step():
    module = parametrizations.spectral_norm(nn.Linear(4, 4))
    module(torch.rand(4, 4))

with torch.no_grad(), parametrize.cached():
    for i in range(100):
        step()
