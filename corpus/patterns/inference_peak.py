# leakloop: 1
# verdict: steady
# Under no_grad an out-of-place activation doubles the peak; nothing leaks.
import torch
from torch import nn

conv = nn.Conv2d(3, 64, kernel_size=5)
activate = nn.LeakyReLU()
pool = nn.AvgPool2d(kernel_size=2)
images = torch.rand(10000, 3, 32, 32)
for i in range(100):
    with torch.no_grad():
        out = conv(images)
        out = activate(out)
        out = pool(out)
