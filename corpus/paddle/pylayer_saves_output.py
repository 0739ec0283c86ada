# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in pylayer_saves_output, through a cycle that could not be traced
# closed step: paddle
# seen in: 3.3.1
import paddle

def leaf():
    tensor = paddle.rand([4, 4])
    tensor.stop_gradient = False
    return tensor

from paddle.autograd import PyLayer

class SavesOutput(PyLayer):
    @staticmethod
    def forward(ctx, x):
        y = x.exp()
        ctx.save_for_backward(y)
        return y

    @staticmethod
    def backward(ctx, gradient):
        return gradient * ctx.saved_tensor()[0]

def step():
    t1 = leaf()
    t1 = SavesOutput.apply(t1)

for i in range(100):
    step()
