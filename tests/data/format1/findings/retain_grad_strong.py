# leakloop: 1
# verdict: steady
# signature: liveness: node -> retainer
# defect: retain-grad-strong
import torch
import torch.nn.functional as F

for i in range(100):
    torch.rand(1, requires_grad=True).sin().retain_grad()
