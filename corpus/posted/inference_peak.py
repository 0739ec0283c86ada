# leakloop: 1
# verdict: steady
# Under no_grad an out-of-place activation doubles the peak; nothing leaks.
from collections import OrderedDict

import torch
from torch import nn


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.stages = nn.Sequential(
            OrderedDict(conv=nn.Conv2d(3, 64, kernel_size=5), activate=nn.LeakyReLU(), pool=nn.AvgPool2d(kernel_size=2))
        )


@torch.no_grad()
def main():
    encoder = Encoder().eval()
    images = torch.rand(10000, 3, 32, 32)
    for i in range(100):
        out = encoder.stages.conv(images)
        for stage in encoder.stages[1:]:
            out = stage(out)
        print(f"{torch.cuda.memory_allocated() / 2**20:.0f} MiB")


if __name__ == "__main__":
    main()
