# leakloop: 1
# verdict: steady
# signature: crash: SIGSEGV in an operation, at libpaddle.so+0x515b2dd
# closed step: paddle
# seen in: 3.3.1
import paddle

def leaf():
    tensor = paddle.rand([4, 4])
    tensor.stop_gradient = False
    return tensor

def step():
    t1 = paddle.rand([4, 4])
    t1.grad = t1.detach().clone()
    t1.clear_grad()

for i in range(100):
    step()
