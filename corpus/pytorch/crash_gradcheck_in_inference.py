# leakloop: 1
# verdict: steady
# signature: crash: assertion `InferenceMode::is_enabled() && self.is_inference()` in VariableMethodStubs.cpp
# closed step: torch
# seen in: 2.0.0 2.4.1 2.14.1 2.16.0
import torch
from torch.utils._python_dispatch import TorchDispatchMode

class PassingDispatchMode(TorchDispatchMode):
    def __init__(self, refused=None):
        super().__init__()
        self.refused = refused

    def __torch_dispatch__(self, op, types, arguments=(), options=None):
        if op is self.refused:
            raise RuntimeError
        return op(*arguments, **(options or {}))

class MarksNonDifferentiable(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        outputs = x.exp(), x.sign()
        ctx.mark_non_differentiable(outputs[1])
        ctx.save_for_backward(*outputs)
        return outputs

    @staticmethod
    def backward(ctx, gradient, _):
        return gradient * ctx.saved_tensors[0]

def fn1(t1):
    with torch.no_grad(), torch.inference_mode():
        t1 = MarksNonDifferentiable.apply(t1)[1]
    return t1

def step():
    t1 = torch.rand(4, 4, requires_grad=True)
    with PassingDispatchMode():
        torch.autograd.gradcheck(fn1, t1.detach().double().requires_grad_(), fast_mode=True, check_forward_ad=True)

for i in range(100):
    step()
