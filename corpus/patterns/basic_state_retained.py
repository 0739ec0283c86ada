# leakloop: 1
# verdict: grows
# A carried state with retain_graph grows without bound.
import torch

w = torch.rand(16, 16, requires_grad=True)
h = torch.zeros(4, 16)
for i in range(1000):
    x = torch.rand(4, 16)
    h = torch.tanh(h @ w + x)
    h.sum().backward(retain_graph=True)
