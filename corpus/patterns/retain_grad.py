# leakloop: 1
# verdict: steady
# retain_grad keeps one gradient, until its tensor is rebound.
import torch

w = torch.rand(32, 16, requires_grad=True)
for i in range(1000):
    x = torch.rand(8, 32)
    out = torch.tanh(x @ w)
    out.retain_grad()
    out.sum().backward()
