# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded heap leak cured by dense_sums
# closed step: torch
# seen in: 2.14.1 2.16.0
import torch

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    sparse = t1.to_sparse_csr()
    t2 = sparse.to_dense()
    t2 = t2 * sparse.values().sum()
    t2.sum().backward()

for i in range(100):
    step()
