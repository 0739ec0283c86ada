# leakloop: 1
# verdict: grows
# signature: gradients: a wrong gradient of Div
import torch

a = torch.rand(1, requires_grad=True)

def b(c):
    c.data = a

for i in range(100):
    d = 1 + a
    for e in range(2):
        with torch.autograd.graph.saved_tensors_hooks(b, b):
            d.backward(create_graph=True)
        d /= a
