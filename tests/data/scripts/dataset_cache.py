"""A cache in a data set that only the loop's iterator holds."""

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Images(Dataset):
    def __init__(self):
        self.loaded = {}

    def __len__(self):
        return 1000

    def __getitem__(self, i):
        if i not in self.loaded:
            self.loaded[i] = torch.randn(8)
        return self.loaded[i]


model = nn.Linear(8, 1)
opt = torch.optim.SGD(model.parameters(), 0.1)
for step, x in enumerate(DataLoader(Images(), batch_size=4)):
    opt.zero_grad()
    model(x).sum().backward()
    opt.step()
    if step == 29:
        break
