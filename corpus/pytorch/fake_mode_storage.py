# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak held by FakeTensorMode.cache
# closed step: torch
# seen in: 2.14.1 2.16.0
# held by: torch._subclasses.fake_tensor.FakeTensorMode -> FakeTensorMode.cache -> dict -> _DispatchCacheKey
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
import pickle

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    with FakeTensorMode(allow_non_fake_inputs=True):
        t2 = pickle.loads(pickle.dumps(t1))

for i in range(100):
    step()
