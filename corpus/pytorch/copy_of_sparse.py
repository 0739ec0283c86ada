# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in torch._utils._rebuild_sparse_tensor, held by _sparse_tensors_to_validate
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
# held by: torch._utils._sparse_tensors_to_validate -> list -> Tensor
import torch
import copy

def step():
    copy.copy(torch.rand(4, 4).to_sparse())

for i in range(100):
    step()
