# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in copy_tensor + sparse_as_tensor
# closed step: torch
# seen in: 2.14.1 2.16.0
import torch
import copy

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    sparse = t1.to_sparse()
    t2 = sparse
    t3 = copy.copy(t2)

for i in range(100):
    step()
