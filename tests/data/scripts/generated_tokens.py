import torch
from torch import nn

torch.manual_seed(0)
cell = nn.GRUCell(8, 8)
with torch.no_grad():
    for prompt in range(6):
        tokens = [torch.rand(1, 8)]
        for position in range(10 + 3 * (prompt % 3)):
            tokens.append(cell(tokens[-1], tokens[-1]))
