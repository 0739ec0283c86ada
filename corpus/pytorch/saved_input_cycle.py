# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak through a change in place
# torch: 1.13.1 2.0.0 2.4.1 2.14.1 2.16.0
# cycle: Tensor.grad_fn -> AddBackward0.next_functions -> MulBackward0's saved tensor -> back to Tensor
import torch

a = torch.rand(1, requires_grad=True)
for i in range(100):
    b = a.exp()
    b += b * a
