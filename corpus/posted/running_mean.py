# leakloop: 1
# verdict: grows
# A moving average of a tensor that requires grad.
import torch
from torch import nn


class Tracker(nn.Module):
    def __init__(self):
        super().__init__()
        self.w = nn.Parameter(torch.rand(32, 16))
        self.register_buffer("mean", torch.zeros(16))

    def forward(self, x):
        out = torch.sigmoid(x @ self.w)
        if self.training:
            self.mean = 0.9 * self.mean + 0.1 * out.mean(dim=0)
        return out


def main():
    model = Tracker()
    for i in range(1000):
        x = torch.rand(8, 32)
        out = model(x)


if __name__ == "__main__":
    main()
