import torch
from torch import nn

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(8, 16), nn.Tanh(), nn.Linear(16, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)


class Meter:
    __slots__ = ["total"]

    def __init__(self):
        self.total = 0

    def update(self, value):
        self.total = self.total + value


def main():
    meter = Meter()
    for step in range(20):
        optimizer.zero_grad()
        for part in range(4):
            loss = model(torch.rand(4, 8)).mean()
            loss.backward()
            meter.update(loss)
        optimizer.step()


if __name__ == "__main__":
    main()
