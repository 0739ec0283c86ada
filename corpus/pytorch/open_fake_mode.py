# leakloop: 1
# verdict: steady
# signature: steady-state: regional leak held by FakeTensorConverter.constant_storage_mapping
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
# held by: c10::impl::torchDispatchModeState -> SafePyObjectT -> FakeTensorMode.fake_tensor_converter -> FakeTensorConverter.constant_storage_mapping -> dict -> StorageWeakRef
import torch
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode

def step():
    module = nn.BatchNorm1d(4)

with FakeTensorMode(allow_non_fake_inputs=True):
    for i in range(100):
        step()
