# leakloop: 1
# verdict: grows
# A running loss keeps every forward graph.
import torch

w = torch.rand(32, 16, requires_grad=True)
total = torch.zeros(())
for i in range(1000):
    x = torch.rand(8, 32)
    loss = torch.tanh(x @ w).sum()
    total += loss
