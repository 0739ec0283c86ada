# leakloop: 1
# verdict: steady
# signature: liveness: tensor -> source
# defect: detach-keeps-graph
import torch

def a(b, c=1):
    pass

class Op_d(torch.autograd.Function):
    @staticmethod
    def forward(ctx, e, f):
        g = e.sum()
        ctx.kept = g.detach()
        return g

for i in range(100):
    Op_d.apply(torch.rand(1, requires_grad=True), a)
