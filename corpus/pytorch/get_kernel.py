# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak held by at::TORCH_LIBRARY_IMPL_static_init_aten_CPU_19
# closed step: torch
# seen in: 2.14.1 2.16.0
# held by: at::TORCH_LIBRARY_IMPL_static_init_aten_CPU_19 -> KernelToken
import torch

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    t2 = torch.library.get_kernel('aten::exp', 'CPU').call_boxed(torch.DispatchKeySet(torch.DispatchKey.CPU), t1)

for i in range(100):
    step()
