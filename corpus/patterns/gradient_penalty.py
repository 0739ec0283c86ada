# leakloop: 1
# verdict: steady
# A second-order loss through autograd.grad holds nothing across steps.
import torch

w = torch.rand(32, 16, requires_grad=True)
for i in range(1000):
    x = torch.rand(8, 32, requires_grad=True)
    score = torch.tanh(x @ w).sum()
    (slope,) = torch.autograd.grad(score, x, create_graph=True)
    (slope * slope).sum().backward()
    w.grad = None
