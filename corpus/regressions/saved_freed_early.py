# leakloop: 1
# verdict: grows
# signature: liveness: missing node -> saved
# defect: saved-freed-early
import torch

for i in range(100):
    torch.rand((), requires_grad=True).exp().backward(create_graph=True)
