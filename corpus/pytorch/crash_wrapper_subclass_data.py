# leakloop: 1
# verdict: steady
# signature: crash: SIGSEGV in an operation, at at::TensorIteratorBase::serial_for_each < at::TensorIteratorBase::for_each
# closed step: torch
# seen in: 2.4.1 2.14.1 2.16.0
import torch
from torch.utils._pytree import tree_map_only

class WrapperSubclass(torch.Tensor):
    def __new__(cls, inner, requires_grad=False):
        layout = {"strides": inner.stride(), "dtype": inner.dtype, "device": inner.device}
        wrapper = torch.Tensor._make_wrapper_subclass(cls, inner.shape, requires_grad=requires_grad, **layout)
        wrapper.inner = inner
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, op, types, arguments=(), options=None):
        arguments, options = tree_map_only(cls, lambda each: each.inner, (arguments, options or {}))
        return tree_map_only(torch.Tensor, cls, op(*arguments, **options))

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    t2 = WrapperSubclass(t1.detach(), requires_grad=True)
    t2.share_memory_()

for i in range(100):
    step()
