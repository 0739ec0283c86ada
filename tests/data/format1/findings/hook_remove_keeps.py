# leakloop: 1
# verdict: steady
# signature: liveness: hooks -> removed hook
# defect: hook-remove-keeps
import torch

a = torch.rand(1, requires_grad=True)
for i in range(100):
    a.register_hook([]).remove()
