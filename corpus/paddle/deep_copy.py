# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in copying, a lost reference
# closed step: paddle
# seen in: 3.3.1
# lost: list
import paddle

def leaf():
    tensor = paddle.rand([4, 4])
    tensor.stop_gradient = False
    return tensor

import copy

def step():
    t1 = leaf()
    t2 = copy.deepcopy(t1)

for i in range(100):
    step()
