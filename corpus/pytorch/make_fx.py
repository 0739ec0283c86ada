# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in torch.fx.experimental.proxy_tensor.proxy_call, through a saved output
# closed step: torch
# seen in: 2.14.1 2.16.0
# cycle: Tensor.grad_fn -> ExpBackward0's saved tensor -> Tensor's base or .grad -> back to Tensor
import torch
from torch.fx.experimental.proxy_tensor import make_fx

def fn1(t1):
    t2 = t1.exp()
    return t2

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    t2 = make_fx(fn1)(t1)(t1)

for i in range(100):
    step()
