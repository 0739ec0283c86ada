# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in compile_and_clear + split, through a cycle that could not be traced
# closed step: mlx
# seen in: 0.32.2
import mlx.core as mx
import functools

@functools.cache
def compiled(function):
    return mx.compile(function)

def fn1(t1):
    t2 = mx.concatenate(mx.split(t1, 2))
    return t2

def step():
    t1 = mx.ones((4, 4))
    compiled(fn1)(t1)
    mx.clear_streams()

for i in range(100):
    step()
