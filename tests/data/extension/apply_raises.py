# PyTorch's own leak: a sound C++ Function has saved its output, and a pack hook then makes `apply` raise.
# It needs ops.so, which is built from ops.cpp.
import os
import torch

torch.ops.load_library(os.path.join(os.path.dirname(__file__), "ops.so"))

def refuse(tensor):
    raise RuntimeError

def step():
    with torch.autograd.graph.saved_tensors_hooks(refuse, refuse):
        try:
            torch.ops.sample.sound(torch.rand(4, 4, requires_grad=True))
        except RuntimeError:
            pass

for i in range(100):
    step()
