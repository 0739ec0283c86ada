# leakloop: 1
# verdict: steady
# closed step: torch
import torch

def refuse(*arguments, **options):
    raise RuntimeError

class SavesForForward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        y = x.exp()
        ctx.save_for_backward(x, y)
        ctx.save_for_forward(x, y)
        return y

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.saved_tensors[1]

    @staticmethod
    def jvp(ctx, tangent):
        return tangent * ctx.saved_tensors[1]

class RaisesInJvp(SavesForForward):
    jvp = staticmethod(refuse)

from torch.autograd import graph

from torch.utils.checkpoint import checkpoint

def define_op(name, backward):
    @torch.library.custom_op(f"demo::{name}", mutates_args=())
    def op(x: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        return x * y

    op.register_fake(lambda x, y: torch.empty_like(x))
    op.register_autograd(backward, setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs, output))
    return op

refusing_op = define_op("refusing", refuse)

def fn1(t1):
    t1 = refusing_op(t1, t1)
    return t1

def step():
    try:
        t1 = torch.rand(4, 4)
    except Exception:
        pass
    try:
        t1 = RaisesInJvp.apply(t1)
    except Exception:
        pass
    try:
        torch.autograd.backward(graph.get_gradient_edge(t1), torch.ones(4, 4))
    except Exception:
        pass
    try:
        with torch.autograd.profiler.profile():
            t1 = checkpoint(torch.mul, t1, t1, use_reentrant=True)
            t1 = checkpoint(fn1, t1, use_reentrant=False, determinism_check='none')
    except Exception:
        pass

for i in range(100):
    step()
