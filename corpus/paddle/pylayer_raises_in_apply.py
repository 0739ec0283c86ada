# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in pylayer_returns_input, a lost reference
# closed step: paddle
# seen in: 3.3.1
# lost: tuple
import paddle

def leaf():
    tensor = paddle.rand([4, 4])
    tensor.stop_gradient = False
    return tensor

from paddle.autograd import PyLayer

class SavesNothing(PyLayer):
    @staticmethod
    def forward(ctx, x):
        return x * 2

    @staticmethod
    def backward(ctx, gradient):
        return gradient * 2

class ReturnsInput(SavesNothing):
    @staticmethod
    def forward(ctx, x, marks):
        if marks:
            ctx.mark_not_inplace(x)
        return x

def step():
    t1 = leaf()
    try:
        t2 = ReturnsInput.apply(t1, False)
    except Exception:
        pass

for i in range(100):
    step()
