# leakloop: 1
# verdict: grows
# Growth on one iteration in five.
import torch

w = torch.rand(32, 16, requires_grad=True)
kept = []
for i in range(1000):
    x = torch.rand(8, 32)
    loss = torch.tanh(x @ w).sum()
    if i % 5 == 0:
        kept.append(loss)
