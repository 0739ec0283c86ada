# leakloop: 1
# verdict: error
# A carried state without retain_graph walks a freed graph.
import torch

w = torch.rand(16, 16, requires_grad=True)
h = torch.zeros(4, 16)
for i in range(1000):
    x = torch.rand(4, 16)
    h = torch.tanh(h @ w + x)
    h.sum().backward()
