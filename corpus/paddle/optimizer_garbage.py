# leakloop: 1
# verdict: steady
# signature: steady-state: collectable leak in paddle.optimizer.optimizer.Optimizer.__init__, through .clear_gradients
# closed step: paddle
# seen in: 3.3.1
# and: steady-state: unbounded leak held by UniqueNameGenerator.ids
# and: steady-state: unbounded leak held by DygraphParameterNameChecker._name_set
# cycle: SGD.clear_gradients -> back to SGD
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
