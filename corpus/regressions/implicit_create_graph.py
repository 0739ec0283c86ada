# leakloop: 1
# verdict: steady
# signature: backward: node -> saved
# defect: implicit-create-graph
import torch

for i in range(100):
    a = torch.ones(1, 1, 1, 1) * torch.rand(1, requires_grad=True)
    a.backward(torch.rand(1, 1, 1, 1))
