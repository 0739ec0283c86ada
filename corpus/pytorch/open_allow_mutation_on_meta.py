# leakloop: 1
# verdict: steady
# signature: steady-state: regional leak held by WeakKeyDictionary.data
# closed step: torch
# seen in: 2.14.1
# held by: c10::impl::torchDispatchModeState -> SafePyObjectT -> _CloneArgBeforeMutateMode.ctx -> _AllowMutationOnSavedContext.original -> WeakKeyDictionary.data -> dict -> Tensor
# at: WeakKeyDictionary.__setitem__ (weakref.py:428) < _swap_with_cloned.__init__.pack_hook (graph.py:871) < DeviceContext.__torch_function__ (_device.py:122) < step (line 15)
# fix: enter the region inside the loop, so that it ends with each step
import torch
from torch.autograd import graph

def step():
    with torch.device('meta'):
        t1 = torch.rand(4, 4, requires_grad=True)
        t1 = t1.exp()

with graph.allow_mutation_on_saved_tensors():
    for i in range(100):
        step()
