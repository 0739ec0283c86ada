# leakloop: 1
# verdict: steady
# signature: crash: assertion `mat2_.is_sparse()` in SparseMatMul.cpp
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
import torch

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    sparse = t1.to_sparse()
    sparse = torch.sparse.mm(sparse, sparse)
    t2 = sparse @ t1
    t2.sum().backward()

for i in range(100):
    step()
