# leakloop: 1
# verdict: grows
# signature: liveness: node -> stray node
# defect: inner-grad-link
import torch

class Op_a(torch.autograd.Function):
    @staticmethod
    def forward(ctx, b, c):
        d = b.exp()
        ctx.save_for_backward(d)
        return d
    @staticmethod
    def backward(ctx, e):
        torch.autograd.grad(e.requires_grad_(), e, create_graph=True)

f = torch.rand(1, requires_grad=True)
for i in range(100):
    try:
        with torch.autograd.graph.saved_tensors_hooks(lambda g: g, lambda h: h):
            Op_a.apply(f, f).backward(create_graph=True)
    except RuntimeError:
        pass
