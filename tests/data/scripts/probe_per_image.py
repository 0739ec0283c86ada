import torch
from torch import nn


class Probe:
    def __init__(self, layer):
        self.gradient = None
        layer.register_full_backward_hook(self.save)

    def save(self, layer, inputs, outputs):
        self.gradient = outputs[0].clone()


model = nn.Sequential(nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 2))
for image in range(20):
    probe = Probe(model[2])
    model(torch.randn(4, 8)).sum().backward()
