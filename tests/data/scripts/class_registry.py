import torch
from torch import nn

torch.manual_seed(0)


class Probe(nn.Module):
    seen = {}

    def forward(self, x):
        Probe.seen[len(Probe.seen)] = x.detach()
        return x


def main():
    net = nn.Sequential(nn.Linear(8, 16), Probe())
    with torch.no_grad():
        for _ in range(25):
            net(torch.rand(4, 8))


main()
