# leakloop: 1
# verdict: error
import torch
from torch import nn

xs0 = [torch.randn(4, 4)]
m1 = nn.Linear(4, 4)
w2 = torch.rand(4, 4, requires_grad=True)
s3 = torch.rand(4, 4)
for i in range(100):
    with torch.no_grad():
        xs0.append(m1(torch.neg(w2.clamp(0.2, 0.8))))
        if len(xs0) > 1:
            xs0.pop()
    xs0.append(w2)
    if len(xs0) > 2:
        del xs0[0]
    s3 = s3 - torch.cos(w2)
    s3.sum().backward()
