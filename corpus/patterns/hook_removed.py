# leakloop: 1
# verdict: steady
# A hook removed after use.
import torch

w = torch.rand(32, 16, requires_grad=True)
for i in range(1000):
    x = torch.rand(8, 32)
    out = x @ w
    handle = w.register_hook(lambda grad, seen=x: grad)
    out.sum().backward()
    handle.remove()
