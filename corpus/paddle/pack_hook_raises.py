# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in exp + no_grad + saved_tensors_hooks, a lost reference
# closed step: paddle
# seen in: 3.3.1
# lost: tuple
import paddle

def leaf():
    tensor = paddle.rand([4, 4])
    tensor.stop_gradient = False
    return tensor

def refuse(*arguments):
    raise RuntimeError

def unchanged(value):
    return value

def step():
    t1 = leaf()
    with paddle.enable_grad():
        with paddle.autograd.saved_tensors_hooks(refuse, unchanged):
            try:
                t2 = t1.exp()
            except Exception:
                pass

for i in range(100):
    step()
