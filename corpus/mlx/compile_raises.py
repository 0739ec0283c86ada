# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak held by vector
# closed step: mlx
# seen in: 0.32.2
# held by: mlx.core.random._RandomState -> _RandomState -> nb_func -> CompileCache -> vector -> a block of 24 B
import mlx.core as mx
import functools

@functools.cache
def compiled(function):
    return mx.compile(function)

def fn1(t1):
    raise RuntimeError

def step():
    t1 = mx.ones((4, 4))
    try:
        compiled(fn1)(t1)
        mx.clear_streams()
    except Exception:
        pass

for i in range(100):
    step()
