# leakloop: 1
# verdict: steady
# signature: steady-state: regional leak in torch.nn.utils.parametrize._inject_property.get_cached_parametrization, held by _cache
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
# and: steady-state: collectable leak in torch.nn.utils.parametrize._inject_property, through a class and the closure get_cached_parametrization and the closure get_parametrized
# held by: torch.nn.utils.parametrize._cache -> dict -> Tensor
import torch
from torch import nn
from torch.nn.utils import parametrizations, parametrize

def step():
    module = parametrizations.spectral_norm(nn.Linear(4, 4))
    module(torch.rand(4, 4))

with torch.no_grad(), parametrize.cached():
    for i in range(100):
        step()
