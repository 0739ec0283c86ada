# leakloop: 1
# verdict: steady
# signature: crash: SIGSEGV in an operation, at at::native::structured_cat_out_cpu::impl < at::_ops::cat::call
# closed step: torch
# seen in: 2.14.1
# at: at::native::structured_cat_out_cpu::impl (libtorch_cpu.so) < at::_ops::cat::call (libtorch_cpu.so) < at::native::stack (libtorch_cpu.so)
import torch
import copy

def fn1(t1):
    return t1

def fn2(t1):
    t1 = copy.copy(t1)
    t1 = torch.func.vmap(fn1)(torch.stack([t1, t1]))[0]
    return t1

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    t2 = torch.func.functionalize(fn2)(t1)

for i in range(100):
    step()
