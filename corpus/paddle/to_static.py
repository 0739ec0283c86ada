# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in to_static, a lost reference
# closed step: paddle
# seen in: 3.3.1
# lost: callback
import paddle

def leaf():
    tensor = paddle.rand([4, 4])
    tensor.stop_gradient = False
    return tensor

def fn1(t1):
    return t1

def step():
    t1 = leaf()
    t1 = paddle.jit.to_static(fn1)(t1)

for i in range(100):
    step()
