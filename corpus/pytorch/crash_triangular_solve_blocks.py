# leakloop: 1
# verdict: steady
# signature: crash: assertion `false` in BatchLinearAlgebra.cpp
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
import torch

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    sparse = t1.to_sparse_bsc((2, 2))
    t2 = torch.triangular_solve(t1, sparse)[0]

for i in range(100):
    step()
