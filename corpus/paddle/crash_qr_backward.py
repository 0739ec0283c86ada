# leakloop: 1
# verdict: steady
# signature: crash: SIGSEGV in backward, at phi::QrGradKernel < paddle::experimental::qr_grad
# closed step: paddle
# seen in: 3.3.1
import paddle

def leaf():
    tensor = paddle.rand([4, 4])
    tensor.stop_gradient = False
    return tensor

def step():
    t1 = leaf()
    t2 = paddle.linalg.qr(t1)[0]
    t2.sum().backward()

for i in range(100):
    step()
