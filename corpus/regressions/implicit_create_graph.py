# leakloop: 1
# verdict: steady
# signature: liveness: backward records another graph
# defect: implicit-create-graph
import torch

a = torch.rand(1, requires_grad=True)
for i in range(100):
    a.backward(a)
