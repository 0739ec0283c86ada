# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in torch.fx, held by its own records
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
# and: steady-state: unbounded leak in torch._dynamo, held by its own records
# held by: torch.fx.graph_module._loader -> _EvalCacheLoader.eval_cache -> dict -> str
import torch
from functorch.compile import aot_function, nop

def fn1(t1):
    return t1

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    t1 = aot_function(fn1, nop)(t1)

for i in range(100):
    step()
