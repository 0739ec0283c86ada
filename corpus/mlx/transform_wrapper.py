# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in mlx.nn.utils.checkpoint, lost
# closed step: mlx
# seen in: 0.32.2
# lost: a block of 24 B
import mlx.core as mx
import mlx.nn as nn

def step():
    mx.eval((layer := nn.Linear(4, 4)).parameters())
    t1 = mx.ones((4, 4))
    t2 = nn.utils.checkpoint(layer)(t1)

for i in range(100):
    step()
