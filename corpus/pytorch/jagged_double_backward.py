# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in torch.nested._internal.nested_tensor.NestedTensor.__new__, through ._metadata_cache and a saved output
# closed step: torch
# seen in: 2.14.1 2.16.0
# cycle: Tensor.grad_fn -> NotImplemented.next_functions -> ReluBackward0's saved tensor -> NestedTensor._metadata_cache -> back to Tensor
import torch

def fn1(t1):
    nested = torch.nested.as_nested_tensor([t1, t1[:2]], layout=torch.jagged)
    nested = nested.relu()
    t2 = nested.to_padded_tensor(0.0, (2, 4, 4))[0]
    return t2

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    try:
        t1 = torch.autograd.functional.vjp(fn1, t1, t1, create_graph=True)[0]
    except Exception:
        pass

for i in range(100):
    step()
