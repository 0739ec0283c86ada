# leakloop: 1
# verdict: grows
# A detached slice keeps its whole base alive.
import torch

w = torch.rand(32, 16, requires_grad=True)
rows = []
for i in range(1000):
    x = torch.rand(8, 32)
    out = x @ w
    rows.append(out[0].detach())
