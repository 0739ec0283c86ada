# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak held by CompilationUnit
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1
# held by: torch.jit._state._python_cu -> CompilationUnit -> GraphFunction
import torch

def fn1(t1):
    return t1

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    t2 = torch.jit.trace(fn1, t1, check_trace=False)(t1)

for i in range(100):
    step()
