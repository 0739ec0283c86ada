# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in at::native::sparse::impl::mkl::addmm_sparse_result, lost
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
# lost: a block of 4296 B
import torch

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    sparse = t1.to_sparse_csr()
    sparse = sparse @ sparse

for i in range(100):
    step()
