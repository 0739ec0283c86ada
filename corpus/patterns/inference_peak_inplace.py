# leakloop: 1
# verdict: steady
# An in-place activation avoids the second full-size buffer.
import torch
from torch import nn

conv = nn.Conv2d(3, 64, kernel_size=5)
activate = nn.LeakyReLU(inplace=True)
pool = nn.AvgPool2d(kernel_size=2)
images = torch.rand(10000, 3, 32, 32)
for i in range(100):
    with torch.no_grad():
        out = conv(images)
        out = activate(out)
        out = pool(out)
