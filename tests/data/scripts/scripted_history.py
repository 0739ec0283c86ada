from typing import List

import torch


class Recorder(torch.nn.Module):
    history: List[torch.Tensor]

    def __init__(self):
        super().__init__()
        self.history = []

    def forward(self, x):
        self.history.append(x.detach() * 2)
        return x


model = torch.nn.Linear(8, 2)
recorder = torch.jit.script(Recorder())
for step in range(30):
    output = model(torch.randn(4, 8))
    recorder(output)
    output.sum().backward()
