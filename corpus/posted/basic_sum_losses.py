# leakloop: 1
# verdict: grows
# Summing losses that are never differentiated keeps every graph.
import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.w = nn.Parameter(torch.rand(32, 16))

    def forward(self, x):
        return torch.tanh(x @ self.w).sum()


def main():
    model = Model()
    total = torch.zeros(())
    for i in range(1000):
        x = torch.rand(8, 32)
        loss = model(x)
        total += loss


if __name__ == "__main__":
    main()
