# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in pylayer_marks_non_differentiable, through a cycle that could not be traced
# closed step: paddle
# seen in: 3.3.1
import paddle

def leaf():
    tensor = paddle.rand([4, 4])
    tensor.stop_gradient = False
    return tensor

from paddle.autograd import PyLayer

class MarksNonDifferentiable(PyLayer):
    @staticmethod
    def forward(ctx, x):
        sign = x.sign()
        ctx.mark_non_differentiable(sign)
        return x * 2, sign

    @staticmethod
    def backward(ctx, gradient, _):
        return gradient * 2

def step():
    t1 = leaf()
    t2 = MarksNonDifferentiable.apply(t1)[0]

for i in range(100):
    step()
