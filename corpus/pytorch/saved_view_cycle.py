# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak through a change in place
# torch: 1.13.1 2.0.0 2.4.1 2.14.1 2.16.0
# cycle: Tensor.grad_fn -> DivBackward0.next_functions -> CatBackward0.next_functions -> SqueezeBackward4.next_functions -> MmBackward0's saved tensor -> Tensor's base or .grad -> back to Tensor
import torch

for i in range(100):
    a = torch.rand(1, 4).sum(dim=0)
    a.div_(torch.cat([a @ torch.rand(4, 2, requires_grad=True), torch.ones(2)]))
