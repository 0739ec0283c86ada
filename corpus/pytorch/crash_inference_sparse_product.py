# leakloop: 1
# verdict: steady
# signature: crash: assertion `at::impl::variable_excluded_from_dispatch()` in SparseTensor.cpp
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
import torch

def step():
    with torch.inference_mode(True):
        t1 = torch.rand(4, 4, requires_grad=True)
        sparse = torch.sparse_coo_tensor([[0, 1, 2, 2], [1, 0, 3, 3]], t1[0], (4, 4))
    sparse = sparse @ sparse

for i in range(100):
    step()
