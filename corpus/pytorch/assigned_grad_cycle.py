# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak through .grad
# torch: 1.13.1 2.0.0 2.4.1 2.14.1 2.16.0
# cycle: Tensor's base or .grad -> Tensor.grad_fn -> MulBackward0's saved tensor -> back to Tensor
import torch

for i in range(100):
    a = torch.rand(1)
    a.grad = torch.rand(1, requires_grad=True) * a
