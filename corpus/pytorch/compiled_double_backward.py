# leakloop: 1
# verdict: steady
# signature: steady-state: collectable leak in torch._functorch._aot_autograd.runtime_wrappers._AOTDispatchAutogradFunctionFactory.build.CompiledFunction._double_backward, through a class
# closed step: torch
# seen in: 2.14.1 2.16.0
# cycle: class CompiledFunctionBackward -> back to class CompiledFunctionBackward
import torch

def chain(x, y):
    return (x @ y).exp().sin()

import functools

@functools.cache
def compiled(function, backend, **options):
    return torch.compile(function, backend=backend, **options)

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    t2 = compiled(chain, 'aot_eager')(t1, t1)
    try:
        t3 = torch.autograd.grad(t2.sum(), t1, create_graph=True, materialize_grads=True)[0]
    except Exception:
        pass

for i in range(100):
    step()
