# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak held by AutogradMeta
# torch: 2.0.0 2.4.1 2.14.1 2.16.0
# held by: __main__.a -> Tensor -> TensorImpl -> AutogradMeta -> AddBackward0
import torch

class GivesSaved(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x[...])
        return x

    @staticmethod
    def backward(ctx, gradient):
        saved, = ctx.saved_tensors
        return saved

a = torch.rand(1, requires_grad=True)
for i in range(100):
    GivesSaved.apply(a).backward(create_graph=True)
