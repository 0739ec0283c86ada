# leakloop: 1
# verdict: steady
# signature: crash: SIGSEGV in freeing or measuring a loop, at the interpreter
# closed step: mlx
# seen in: 0.32.2
import mlx.core as mx
import os

def fn1(t1):
    memoryview(t1)
    return t1

def step():
    t1 = mx.ones((4, 4))
    try:
        mx.export_function(os.devnull, fn1, t1)
    except Exception:
        pass

for i in range(100):
    step()
