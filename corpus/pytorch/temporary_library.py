# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in torch.jit._builtins._register_builtin, held by _builtin_table
# closed step: torch
# seen in: 2.4.1 2.14.1 2.16.0
# and: steady-state: unbounded leak held by torch::impl::dispatch::leaked_python_filenames_
# held by: torch.jit._builtins._builtin_table -> dict -> str
import torch

def call_temporary_op(kernel, x):
    library = torch.library.Library("temporary", "FRAGMENT")
    try:
        library.define("op(Tensor x) -> Tensor")
        library.impl("op", kernel, "CompositeImplicitAutograd")
        return torch.ops.temporary.op(x)
    finally:
        library._destroy()

def fn1(t1):
    return t1

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    t1 = call_temporary_op(fn1, t1)

for i in range(100):
    step()
