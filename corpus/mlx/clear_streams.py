# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in compile_and_clear, held by a static variable of core
# closed step: mlx
# seen in: 0.32.2 0.32.3 0.32.5
# and: steady-state: unbounded leak held by CompileCache
# and: steady-state: unbounded leak held by mlx::core::allocator::common_allocator::allocator_
# held by: a static variable of core -> list -> array -> ArrayDesc
import mlx.core as mx
import functools

@functools.cache
def compiled(function):
    return mx.compile(function)

import mlx.nn as nn

def fn1(t1):
    mx.eval((layer := nn.Linear(4, 4)).parameters())
    return t1

def step():
    t1 = mx.random.uniform(shape=(4, 4), key=mx.random.key(0))
    try:
        compiled(fn1)(t1)
        mx.clear_streams()
    except Exception:
        pass

for i in range(100):
    step()
