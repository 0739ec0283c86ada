# leakloop: 1
# verdict: grows
# A moving average of a tensor that requires grad.
import torch

w = torch.rand(32, 16, requires_grad=True)
mean = torch.zeros(16)
for i in range(1000):
    x = torch.rand(8, 32)
    out = torch.sigmoid(x @ w)
    mean = 0.9 * mean + 0.1 * out.mean(dim=0)
