# leakloop: 1
# verdict: steady
# signature: steady-state: collectable leak through the frame of bubble_exception_to_interpreter
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
# cycle: the frame of bubble_exception_to_interpreter -> TorchRuntimeError -> traceback -> traceback.tb_frame -> back to the frame of bubble_exception_to_interpreter
import torch

@torch.compile(backend='eager')
def fn1(t1):
    return t1.view(3)

def step():
    try:
        fn1(torch.rand(4, 4, requires_grad=True))
    except Exception:
        pass

for i in range(100):
    step()
