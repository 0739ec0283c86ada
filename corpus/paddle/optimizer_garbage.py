# leakloop: 1
# verdict: steady
# signature: steady-state: collectable leak in optimizer
# closed step: paddle
# seen in: 3.3.1
import paddle

def leaf():
    tensor = paddle.rand([4, 4])
    tensor.stop_gradient = False
    return tensor

from paddle import nn

def step():
    layer = nn.Linear(4, 4)
    paddle.optimizer.SGD(0.1, parameters=layer.parameters()).step()

for i in range(100):
    step()
