# leakloop: 1
# verdict: steady
# A backward pass with a weight for each output, which before PyTorch 0.4 switched create_graph on.
import sys
import time

import torch
import torch.nn as nn
from torch.autograd import Variable


class Net(nn.Module):
    def __init__(self, outputs):
        super(Net, self).__init__()
        self.features = nn.Sequential()
        for number, channels in enumerate([1, 2]):
            self.features.add_module("conv%d" % number, nn.Conv2d(channels, 2, kernel_size=2, bias=False))
        self.head = nn.Linear(2, outputs, bias=False)

    def forward(self, x):
        return self.head(self.features(x).view(1, -1))


def main():
    net = Net(100000)
    net.train()
    criterion = nn.MSELoss(reduce=False)
    optimizer = torch.optim.Adam(net.parameters())
    image = Variable(torch.rand(1, 1, 3, 3))
    target = Variable(torch.rand(1, 100000))
    weights = Variable(torch.rand(1, 100000))
    while True:
        output = net(image)
        loss = criterion(output, target).mean(dim=0).unsqueeze(0)
        torch.autograd.backward(loss, weights)
        optimizer.step()
        time.sleep(0.01)


if __name__ == "__main__":
    main()
