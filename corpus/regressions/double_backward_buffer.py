# leakloop: 1
# verdict: grows
# signature: liveness: lost storage
# defect: double-backward-buffer
import torch
import torch.nn.functional as F

a = torch.rand(1, requires_grad=True)
for i in range(100):
    (b,) = torch.autograd.grad(F.conv2d(a + torch.ones(1, 1, 1), a + torch.rand(1, 1, 1, 1)) * a, a, create_graph=True)
    b.backward(create_graph=True)
