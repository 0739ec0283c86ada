# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in backward + pylayer_calls_in_backward, a lost reference
# closed step: paddle
# seen in: 3.3.1
# lost: method
import paddle

def leaf():
    tensor = paddle.rand([4, 4])
    tensor.stop_gradient = False
    return tensor

def refuse(*arguments):
    raise RuntimeError

def unchanged(value):
    return value

from paddle.autograd import PyLayer

class Calls(PyLayer):
    @staticmethod
    def forward(ctx, x, in_forward, in_backward):
        ctx.in_backward = in_backward
        return in_forward(x * 2)

    @staticmethod
    def backward(ctx, gradient):
        return ctx.in_backward(gradient)

def step():
    t1 = leaf()
    t1 = Calls.apply(t1, unchanged, refuse)
    try:
        t1.sum().backward()
    except Exception:
        pass

for i in range(100):
    step()
