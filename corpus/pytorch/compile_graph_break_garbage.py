# leakloop: 1
# verdict: steady
# signature: x: x
# closed step: torch
# seen in: 2.14.1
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
