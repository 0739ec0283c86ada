# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in torch._dynamo, held by its own records
# closed step: torch
# seen in: 2.4.1 2.14.1 2.16.0
# held by: torch._dynamo.eval_frame.cached_backends -> dict -> _TorchCompileWrapper
import torch

def fn1(t1):
    return t1

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    t2 = torch.compile(fn1, backend='eager')(t1)

for i in range(100):
    step()
