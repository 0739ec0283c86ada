# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded heap leak in compile
# closed step: mlx
# seen in: 0.32.2
import mlx.core as mx

def fn1(t1):
    return t1

def step():
    t1 = mx.ones((4, 4))
    t2 = mx.compile(fn1)(t1)

for i in range(100):
    step()
