"""A nested function that calls itself is a cycle."""

import torch
from torch import nn

model = nn.Linear(8, 4)


def flatten(tree):
    leaves = []

    def visit(node):
        if isinstance(node, list):
            for child in node:
                visit(child)
        else:
            leaves.append(node)

    visit(tree)
    return leaves


with torch.no_grad():
    for i in range(30):
        out = flatten([[model(torch.randn(4, 8))], torch.randn(2)])
