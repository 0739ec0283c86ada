# leakloop: 1
# verdict: steady
import torch

w0 = torch.rand(3, requires_grad=True)
opt1 = torch.optim.Adam([w0])
for i in range(100):
    opt1.step()
    opt1.zero_grad(set_to_none=False)
    b2 = torch.zeros(60000)
