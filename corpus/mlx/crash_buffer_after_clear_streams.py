# leakloop: 1
# verdict: steady
# signature: crash: SIGABRT in an operation, at mlx::core::eval < mlx::core::array::eval
# closed step: mlx
# seen in: 0.32.2 0.32.3
import mlx.core as mx
import functools

@functools.cache
def compiled(function):
    return mx.compile(function)

def fn1(t1):
    return t1

def step():
    t1 = mx.ones((4, 4))
    compiled(fn1)(t1)
    mx.clear_streams()
    memoryview(t1)

for i in range(100):
    step()
