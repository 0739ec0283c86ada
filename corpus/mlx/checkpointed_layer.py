# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in checkpoint_layer + train, held by a static variable of core
# closed step: mlx
# seen in: 0.32.2 0.32.3 0.32.5
# and: steady-state: unbounded leak in mlx.nn.utils.value_and_grad, lost
# held by: a static variable of core -> array
import mlx.core as mx
import mlx.nn as nn
import mlx.optimizers as optimizers

def summed(function, x):
    return function(x).sum()

def step():
    t1 = mx.ones((4, 4))
    mx.eval((layer := nn.Linear(4, 4)).parameters())
    t2 = nn.utils.checkpoint(layer)(t1)
    optimizers.SGD(0.1).update(layer, nn.value_and_grad(layer, summed)(layer, t2)[1])

for i in range(100):
    step()
