# leakloop: 1
# verdict: steady
# signature: crash: assertion `storage_device.is_cpu() || storage_device.is_cuda() || storage_device.is_xpu() || storage_device.is_hpu() || storage_device.is_privateuseone()` in NestedTensorImpl.cpp
# closed step: torch
# seen in: 2.4.1 2.14.1 2.16.0
import torch

def step():
    with torch.device('meta'):
        t1 = torch.rand(4, 4, requires_grad=True)
    nested = torch.nested.as_nested_tensor([t1, t1[:2]], layout=torch.strided)

for i in range(100):
    step()
