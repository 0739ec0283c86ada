# leakloop: 1
# verdict: steady
# signature: steady-state: unbounded leak in keep
# closed step: faulty
import faulty

def step():
    t1 = faulty.Tensor()
    t1.keep()

for i in range(100):
    step()
