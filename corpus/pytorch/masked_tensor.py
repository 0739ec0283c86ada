# leakloop: 1
# verdict: steady
# signature: steady-state: collectable leak in torch.masked.maskedtensor.core.MaskedTensor.get_data, through a class
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
# cycle: class GetData -> back to class GetData
import torch
from torch.masked import as_masked_tensor, masked_tensor

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    t1 = masked_tensor(t1.detach(), t1 > 0.5, requires_grad=True).get_data()

for i in range(100):
    step()
