# leakloop: 1
# verdict: steady
# signature: steady-state: collectable leak in close_cycle
# closed step: faulty
import faulty

def step():
    t1 = faulty.Tensor()
    t1.close_cycle()

for i in range(100):
    step()
