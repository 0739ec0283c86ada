import torch
from torch import nn

torch.manual_seed(0)
failures = []


def attempt():
    scratch = torch.rand(100)
    raise ValueError(float(scratch[0]))


step = 0
while step < 30:
    step += 1
    try:
        attempt()
    except ValueError as error:
        failures.append(error)
        continue
