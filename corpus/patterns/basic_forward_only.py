# leakloop: 1
# verdict: steady
# Each graph dies when its output is rebound.
import torch

w = torch.rand(32, 16, requires_grad=True)
for i in range(1000):
    x = torch.rand(8, 32)
    out = torch.relu(x @ w)
