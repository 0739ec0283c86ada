# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded heap leak in get_kernel
# closed step: torch
# seen in: 2.14.1 2.16.0
import torch

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    t2 = torch.library.get_kernel('aten::exp', 'CPU').call_boxed(torch.DispatchKeySet(torch.DispatchKey.CPU), t1)

for i in range(100):
    step()
