# leakloop: 1
# verdict: steady
# signature: waste: FftR2CBackward0 saves self for nothing
# closed step: torch
# seen in: 2.14.1
import torch

x = torch.rand(4, 16, 64, 64, requires_grad=True)

def step():
    torch.fft.rfft(x + 1).real.sum().backward()

for i in range(100):
    step()
