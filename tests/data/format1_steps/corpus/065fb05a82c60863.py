# leakloop: 1
# verdict: steady
# closed step: torch
import torch
import io

def saved_and_loaded(value, weights_only):
    file = io.BytesIO()
    torch.save(value, file)
    file.seek(0)
    return torch.load(file, weights_only=weights_only)

def step():
    try:
        t1 = torch.rand(4, 4, requires_grad=True)
    except Exception:
        pass
    try:
        t1[0] = t1[0]
    except Exception:
        pass
    try:
        t2 = torch.rand(4, 4, requires_grad=True)
    except Exception:
        pass
    try:
        t2 = t2.sin()
    except Exception:
        pass
    try:
        sparse = t2.to_sparse_csr()
    except Exception:
        pass
    try:
        sparse = torch.sparse.sampled_addmm(sparse, t2, t2)
    except Exception:
        pass
    try:
        sparse = saved_and_loaded(sparse, True)
    except Exception:
        pass
    try:
        t2.sum().backward(inputs=[t1], retain_graph=True)
    except Exception:
        pass

for i in range(100):
    step()
