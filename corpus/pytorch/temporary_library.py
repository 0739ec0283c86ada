# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded heap leak in library_op_in_step
# closed step: torch
# seen in: 2.14.1 2.16.0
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
