# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in torch.utils.hooks.BackwardHook._pack_with_none, through .grad_outputs and PyFunctionPostHook
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
# cycle: Tensor.grad_fn -> MulBackward0.next_functions -> MulBackward1.next_functions -> PowBackward0.next_functions -> BackwardHookFunctionBackward -> PyFunctionPostHook -> hook captures self -> BackwardHook.grad_outputs -> back to Tensor
import torch
from torch import nn

def do_nothing(*arguments, **options):
    pass

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    module = nn.Linear(4, 4)
    module.register_full_backward_hook(do_nothing)
    loss = module(t1).square().sum()
    torch.autograd.grad(loss, module.weight, create_graph=True)

for i in range(100):
    step()
