# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in exp + look_at_node, a lost reference
# closed step: paddle
# seen in: 3.3.1
# lost: ExpGradNode
import paddle

def leaf():
    tensor = paddle.rand([4, 4])
    tensor.stop_gradient = False
    return tensor

def step():
    t1 = leaf()
    t2 = t1.exp()
    t2.grad_fn

for i in range(100):
    step()
