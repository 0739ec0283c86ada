# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in at::mkl::sparse::add, lost
# closed step: torch
# seen in: 2.4.1 2.14.1 2.16.0
# lost: a block of 4296 B
import torch

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    sparse = t1.to_sparse_csr()
    t2 = sparse.to_dense()
    t2 = t2 * sparse.values().sum()
    t2.sum().backward()

for i in range(100):
    step()
