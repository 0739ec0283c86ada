# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak through ctx.saved_for_forward
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
# cycle: Tensor.grad_fn -> ctx.saved_for_forward of SavesTwoForForwardBackward -> back to Tensor
import torch
from torch.autograd import graph

def refuse(*arguments, **options):
    raise RuntimeError

def unchanged(value):
    return value

class SavesTwoForForward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        outputs = x.sinh(), x.cosh()
        ctx.save_for_backward(*outputs)
        ctx.save_for_forward(*outputs)
        return outputs

    @staticmethod
    def backward(ctx, first, second):
        return first * ctx.saved_tensors[1] + second * ctx.saved_tensors[0]

    @staticmethod
    def jvp(ctx, tangent):
        return tangent * ctx.saved_tensors[1], tangent * ctx.saved_tensors[0]

def step():
    with graph.saved_tensors_hooks(refuse, unchanged):
        t1 = torch.rand(4, 4, requires_grad=True)
        try:
            t1 = SavesTwoForForward.apply(t1)[0]
        except Exception:
            pass

for i in range(100):
    step()
