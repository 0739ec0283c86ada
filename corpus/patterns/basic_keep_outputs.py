# leakloop: 1
# verdict: grows
# A list of outputs keeps their graphs too.
import torch

w = torch.rand(32, 16, requires_grad=True)
outputs = []
for i in range(1000):
    x = torch.rand(8, 32)
    out = torch.relu(x @ w)
    outputs.append(out.mean())
