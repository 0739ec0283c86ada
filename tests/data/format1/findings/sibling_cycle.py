# leakloop: 1
# verdict: steady
# signature: liveness: tensor -> sibling
# defect: sibling-cycle
import torch
from torch import nn

for i in range(100):
    nn.GRUCell(1, 1)(torch.rand(1))
