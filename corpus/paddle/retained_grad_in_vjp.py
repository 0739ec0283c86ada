# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in functional + retain_grads + sin, through a cycle that could not be traced
# closed step: paddle
# seen in: 3.3.1
import paddle

def leaf():
    tensor = paddle.rand([4, 4])
    tensor.stop_gradient = False
    return tensor

def fn1(t1):
    t1.retain_grads()
    t1 = t1.sin()
    return t1

def step():
    t1 = leaf()
    t2 = paddle.incubate.autograd.vjp(fn1, t1)[0]

for i in range(100):
    step()
