# leakloop: 1
# verdict: steady
# signature: steady-state: collectable leak through the frame of compile_wrapper
# closed step: torch
# seen in: 2.14.1 2.16.0
# cycle: the frame of compile_wrapper -> Unsupported -> traceback -> traceback.tb_frame -> back to the frame of compile_wrapper
import torch

@torch.compile(backend='eager', fullgraph=True)
def fn1(t1):
    torch._dynamo.graph_break()

def step():
    try:
        fn1(torch.rand(4, 4, requires_grad=True))
    except Exception:
        pass

for i in range(100):
    step()
