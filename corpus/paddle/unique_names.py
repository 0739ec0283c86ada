# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak held by UniqueNameGenerator.ids
# closed step: paddle
# seen in: 3.3.1
# and: steady-state: unbounded leak held by DygraphParameterNameChecker._name_set
# held by: paddle.base.unique_name.generator -> UniqueNameGenerator.ids -> defaultdict -> str
import paddle

def leaf():
    tensor = paddle.rand([4, 4])
    tensor.stop_gradient = False
    return tensor

from paddle import nn

def step():
    layer = nn.Linear(4, 4)

for i in range(100):
    step()
