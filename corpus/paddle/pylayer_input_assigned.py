# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in pylayer_saves_input + set_value, through a cycle that could not be traced
# closed step: paddle
# seen in: 3.3.1
import paddle

def leaf():
    tensor = paddle.rand([4, 4])
    tensor.stop_gradient = False
    return tensor

from paddle.autograd import PyLayer

class SavesInput(PyLayer):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sin()

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.saved_tensor()[0].cos()

def step():
    t1 = leaf()
    t2 = SavesInput.apply(t1)
    paddle.assign(t2, t1)

for i in range(100):
    step()
