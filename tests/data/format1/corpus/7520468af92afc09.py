# leakloop: 1
# verdict: steady
import torch
from torch import nn

xs0 = [torch.randn(4, 4)]
m1 = nn.Linear(4, 4)
for i in range(100):
    with torch.no_grad():
        pass
