# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in torch.utils._python_dispatch.TorchDispatchMode.__exit__, through .fake
# closed step: torch
# seen in: 2.14.1
# and: steady-state: unbounded leak in torch.fx, held by its own records
# cycle: FakeTensor.fake_mode -> FakeTensorMode.shape_env -> ShapeEnv.tracked_fakes -> TrackedFake.fake -> Tensor's base or .grad -> back to FakeTensor
import torch

@torch.compile(backend='aot_eager')
def fn1(t1):
    return (t1 @ t1).exp()

def step():
    try:
        torch.func.functionalize(fn1)(torch.rand(4, 4, requires_grad=True))
    except Exception:
        pass

for i in range(100):
    step()
