# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in in_place + several_outputs, through a cycle that could not be traced
# closed step: mlx
# seen in: 0.32.2
import mlx.core as mx

def step():
    t1 = mx.ones((4, 4))
    t2 = mx.divmod(t1, t1)[0]
    t2[:] = t1

for i in range(100):
    step()
