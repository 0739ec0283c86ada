# leakloop: 1
# verdict: steady
# closed step: torch
import torch

def step():
    try:
        t1 = torch.rand(4, 4, requires_grad=True)
    except Exception:
        pass
    try:
        sparse = torch.sparse_compressed_tensor([0, 1, 2, 3, 4], [1, 0, 3, 2], t1[0], (4, 4), layout=torch.sparse_csr)
    except Exception:
        pass
    try:
        t2 = (t1 + sparse).to_dense()
    except Exception:
        pass

for i in range(100):
    step()
