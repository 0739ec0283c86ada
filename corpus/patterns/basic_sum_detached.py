# leakloop: 1
# verdict: steady
# A running loss kept as a detached tensor.
import torch

w = torch.rand(32, 16, requires_grad=True)
total = torch.zeros(())
for i in range(1000):
    x = torch.rand(8, 32)
    loss = torch.tanh(x @ w).sum()
    total = total + loss.detach()
