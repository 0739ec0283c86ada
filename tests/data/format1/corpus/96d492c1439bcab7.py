# leakloop: 1
# verdict: steady
import torch

w0 = torch.rand(2, 3, requires_grad=True)

def hook2(g3):
    t4 = w0.reshape(-1)

for i in range(100):
    t1 = (w0 @ (w0.sum() * torch.rand(3, 3, 3)))[:, 1]
    h5 = t1.register_hook(hook2)
    h5.remove()
    t6 = w0.float()
