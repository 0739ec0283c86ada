# leakloop: 1
# verdict: steady
from collections import deque
import torch

q0 = deque([torch.rand(2, 2, 3, 3)], maxlen=5)
for i in range(100):
    q0.append((torch.rand(2, 3, 3, requires_grad=True).expand(2, 2, 3, 3) * 2).add_(torch.rand(2, 2, 3, 3).requires_grad_()))
