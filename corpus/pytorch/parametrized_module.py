# leakloop: 1
# verdict: steady
# signature: steady-state: collectable leak in torch.nn.utils.parametrize._inject_property, through a class and the closure get_cached_parametrization and the closure get_parametrized
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
# cycle: ParametrizedLinear -> class ParametrizedLinear.weight -> get_parametrized captures get_cached_parametrization -> get_cached_parametrization captures module -> back to ParametrizedLinear
import torch
from torch import nn
from torch.nn.utils import parametrize

def step():
    module = nn.Linear(4, 4)
    parametrize.register_parametrization(module, 'weight', nn.Tanh())

for i in range(100):
    step()
