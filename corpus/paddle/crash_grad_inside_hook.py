# leakloop: 1
# verdict: steady
# signature: crash: SIGSEGV in backward, at egr::GradNodeBase::ApplyGradientHooks < ExpGradNode::operator
# closed step: paddle
# seen in: 3.3.1
import paddle

def leaf():
    tensor = paddle.rand([4, 4])
    tensor.stop_gradient = False
    return tensor

def fn1(t1):
    t2 = paddle.grad(t1.sum(), t1, create_graph=True)[0]
    return t2

def fn2(t1):
    t1 = t1.exp()
    t1.register_hook(fn1)
    return t1

def step():
    t1 = leaf()
    t2 = paddle.incubate.autograd.vjp(fn2, t1)[0]

for i in range(100):
    step()
