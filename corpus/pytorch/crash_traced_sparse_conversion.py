# leakloop: 1
# verdict: steady
# signature: crash: SIGABRT in an operation, at at::_ops::_to_sparse_csr::call < at::native::to_sparse_csr
# closed step: torch
# seen in: 2.14.1
# at: torch::autograd::InputMetadata::InputMetadata (libtorch_cpu.so) < torch::autograd::set_history (libtorch_cpu.so) < torch::autograd::VariableType::_to_sparse_csr (libtorch_cpu.so)
import torch
from functorch.compile import aot_function, nop

def fn1(t1):
    sparse = t1.to_sparse_csr()
    return t1

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    t2 = aot_function(fn1, nop)(t1)

for i in range(100):
    step()
