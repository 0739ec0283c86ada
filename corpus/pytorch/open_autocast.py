# leakloop: 1
# verdict: steady
# signature: steady-state: regional leak held by at::autocast::get_cached_casts::cached_casts
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
# held by: at::autocast::get_cached_casts::cached_casts -> Tensor
import torch

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    t2 = t1 @ t1

with torch.autocast('cpu'):
    for i in range(100):
        step()
