# leakloop: 1
# verdict: steady
# signature: crash: SIGSEGV in an operation, at torch::autograd::THPCppFunction_register_hook_dict
# torch: 2.0.0 2.4.1 2.14.1
import torch

for i in range(100):
    a = torch.rand(1).t()
    a.reshape(-1).pow_(torch.rand(1, requires_grad=True))
    a.register_hook(lambda g: g)
