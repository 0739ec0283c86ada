# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in export + split, through a cycle that could not be traced
# closed step: mlx
# seen in: 0.32.2
import mlx.core as mx
import os

def fn1(t1):
    t1 = mx.concatenate(mx.split(t1, 2))
    return t1

def step():
    t1 = mx.ones((4, 4))
    mx.export_function(os.devnull, fn1, t1)

for i in range(100):
    step()
