# leakloop: 1
# verdict: grows
# create_graph ties a leaf and its .grad into a cycle.
import torch

for i in range(1000):
    x = torch.rand(8, 32, requires_grad=True)
    (x * x).sum().backward(create_graph=True)
