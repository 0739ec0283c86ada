# leakloop: 1
# verdict: steady
import torch
import torch.nn.functional as F

w0 = torch.rand((), requires_grad=True)
for i in range(100):
    t1 = (F.mse_loss(torch.randn(()), w0).long() + 1).float()
    try:
        pass
    except RuntimeError:
        pass
