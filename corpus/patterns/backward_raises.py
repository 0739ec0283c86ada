# leakloop: 1
# verdict: steady
# A backward pass that fails and is caught leaves nothing behind.
import torch

w = torch.rand(32, 16, requires_grad=True)


def refuse(grad):
    raise RuntimeError("bad gradient")


for i in range(1000):
    out = torch.tanh(torch.rand(8, 32) @ w)
    out.register_hook(refuse)
    try:
        out.sum().backward()
    except RuntimeError:
        pass
