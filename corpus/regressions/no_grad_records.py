# leakloop: 1
# verdict: steady
# signature: no-grad: records a graph
# defect: no-grad-records
import torch

for i in range(100):
    with torch.no_grad():
        torch.rand(1, requires_grad=True) @ torch.rand(1)
