# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in torch._tensor.Tensor.register_hook, through PyFunctionTensorPreHook
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
# cycle: Tensor.grad_fn -> SplitBackward0 -> PyFunctionTensorPreHook -> builtin_function_or_method -> back to Tensor
import torch

def step():
    a, b = torch.rand(2, requires_grad=True).chunk(2)
    b.register_hook(a.mul)

for i in range(100):
    step()
