# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in backward + exp + saved_tensors_hooks, a lost reference
# closed step: paddle
# seen in: 3.3.1
# lost: list
import paddle

def leaf():
    tensor = paddle.rand([4, 4])
    tensor.stop_gradient = False
    return tensor

def to_numpy(tensor):
    return tensor.numpy()

def step():
    with paddle.autograd.saved_tensors_hooks(to_numpy, paddle.to_tensor):
        t1 = leaf()
        t2 = t1.exp()
    t2.sum().backward()

for i in range(100):
    step()
