# leakloop: 1
# verdict: grows
# Backward frees the saved tensors, but the running loss still chains the nodes.
import torch

w = torch.rand(32, 16, requires_grad=True)
total = torch.zeros(())
for i in range(1000):
    x = torch.rand(8, 32)
    loss = torch.tanh(x @ w).sum()
    loss.backward()
    total += loss
