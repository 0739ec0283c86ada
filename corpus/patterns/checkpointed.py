# leakloop: 1
# verdict: steady
# A checkpointed block recomputes instead of saving.
import torch
from torch.utils.checkpoint import checkpoint

w = torch.rand(32, 32, requires_grad=True)


def block(x):
    return torch.tanh(torch.tanh(x @ w) @ w)


for i in range(1000):
    x = torch.rand(8, 32, requires_grad=True)
    checkpoint(block, x, use_reentrant=False).sum().backward()
