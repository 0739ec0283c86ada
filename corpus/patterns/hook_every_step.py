# leakloop: 1
# verdict: grows
# A hook registered on a parameter each step keeps what it captured.
import torch

w = torch.rand(32, 16, requires_grad=True)
for i in range(1000):
    x = torch.rand(8, 32)
    out = x @ w
    w.register_hook(lambda grad, seen=x: grad)
    out.sum().backward()
