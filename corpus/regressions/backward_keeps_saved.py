# leakloop: 1
# verdict: steady
# signature: backward: node -> saved
# defect: backward-keeps-saved
import torch

for i in range(100):
    a = i * torch.rand(1, requires_grad=True)
    a.backward()
