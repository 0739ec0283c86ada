# leakloop: 1
# verdict: steady
# Truncated backpropagation through time: a sawtooth, not a leak.
import torch

w = torch.rand(16, 16, requires_grad=True)
h = torch.zeros(4, 16)
for i in range(1000):
    x = torch.rand(4, 16)
    h = torch.tanh(h @ w + x)
    if i % 4 == 3:
        h.sum().backward()
        h = h.detach()
