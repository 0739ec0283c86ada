# leakloop: 1
# verdict: steady
# A plain training step.
import torch

w = torch.rand(32, 16, requires_grad=True)
for i in range(1000):
    x = torch.rand(8, 32)
    loss = torch.tanh(x @ w).sum()
    loss.backward()
    with torch.no_grad():
        w -= w.grad
    w.grad = None
