# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded heap leak cured by dense_products
# closed step: torch
# seen in: 2.14.1 2.16.0
import torch

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    sparse = t1.to_sparse_csr()
    sparse = sparse @ sparse

for i in range(100):
    step()
