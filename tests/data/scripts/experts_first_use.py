import torch
from torch import nn

experts = nn.ModuleList(nn.Linear(8, 8, bias=False) for _ in range(64))
optimizer = torch.optim.SGD(experts.parameters(), lr=0.01, momentum=0.9)
for step in range(30):
    optimizer.zero_grad(set_to_none=True)
    experts[step](torch.randn(2, 8)).sum().backward()
    optimizer.step()
