# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in torch.autograd.graph._engine_run_backward, through PyAnomalyMetadata
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
# cycle: Tensor.grad_fn -> AsStridedBackward0 -> PyAnomalyMetadata['parent_'] -> AddmmBackward0's saved tensor -> back to Tensor
import torch
from torch import nn
from torch.nn.utils import parametrize

def step():
    module = nn.Linear(4, 4)
    t1 = torch.rand(4, 4, requires_grad=True)
    t1 = module(t1)
    parametrize.remove_parametrizations(parametrize.register_parametrization(module, 'weight', nn.Tanh()), 'weight')
    with torch.autograd.detect_anomaly():
        try:
            t1.sum().backward()
        except Exception:
            pass

for i in range(100):
    step()
