# leakloop: 1
# verdict: steady
# signature: waste: ReflectionPad2DBackward0 saves self for nothing
# closed step: torch
# seen in: 2.14.1
import torch
import torch.nn.functional as F

x = torch.rand(4, 16, 64, 64, requires_grad=True)

def step():
    F.pad(x + 1, (1, 1, 1, 1), mode="reflect").sum().backward()

for i in range(100):
    step()
