# leakloop: 1
# verdict: steady
# signature: steady-state: regional leak held by ForwardADLevel
# closed step: torch
# seen in: 2.14.1
# held by: torch::autograd::all_forward_levels_ -> ForwardADLevel -> a block of 24 B
# at: torch::autograd::ForwardGrad::set_value (libtorch_cpu.so) < torch::autograd::AutogradMeta::set_fw_grad (libtorch_cpu.so) < torch::autograd::VariableType::exp (libtorch_cpu.so) < step (line 16)
# fix: enter the region inside the loop, so that it ends with each step
import torch
from torch.autograd import forward_ad
import torch.distributions as D

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    t2 = forward_ad.make_dual(t1, t1)
    distribution = D.Normal(t1, t2.exp())

with forward_ad.dual_level():
    for i in range(100):
        step()
