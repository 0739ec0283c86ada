# leakloop: 1
# verdict: steady
# signature: no-grad: records a graph
# defect: no-grad-records
import torch
import torch.nn.functional as F

a = torch.rand(1, requires_grad=True)
for i in range(100):
    with torch.no_grad():
        a @ a
