# leakloop: 1
# verdict: steady
# Evaluation under no_grad records no graph.
import torch

w = torch.rand(32, 16, requires_grad=True)
total = torch.zeros(())
for i in range(1000):
    x = torch.rand(8, 32)
    with torch.no_grad():
        loss = torch.tanh(x @ w).sum()
        total += loss
