# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in copy_tensor + sparse_as_tensor
# closed step: torch
# seen in: 2.14.1 2.16.0
import torch
import copy

def step():
    copy.copy(torch.rand(4, 4).to_sparse())

for i in range(100):
    step()
