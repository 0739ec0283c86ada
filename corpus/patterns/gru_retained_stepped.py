# leakloop: 1
# verdict: error
# The optimizer overwrites weights that the retained graph saved.
import torch
import torch.nn.functional as F
from torch import nn

encode = nn.Linear(348, 32)
cell = nn.GRUCell(32, 32)
decode = nn.Linear(32, 550)
optimizer = torch.optim.Adam([*encode.parameters(), *cell.parameters(), *decode.parameters()])
ranks = torch.arange(55).int()


def model(x, state):
    h = cell(F.relu(encode(x)), state.reshape(-1, 32))
    logits = decode(h)
    share = (torch.softmax(logits, dim=-1).argmax(dim=-1) + 1).float() / 550
    cut = torch.ceil(share * 55 - 1).int()
    values, order = torch.sort(logits.view(-1, 10, 55), dim=2)
    mask = (ranks <= cut.unsqueeze(-1)).float().unsqueeze(1)
    return (values * mask).sum(dim=2), h


hidden = torch.rand(1, 32).unsqueeze(0).expand(32, 27, -1)
for i in range(10000):
    now, hidden = model(torch.rand(864, 348), hidden)
    later, unused = model(torch.rand(864, 348), hidden)
    loss = ((now - later.detach()) ** 2).mean()
    optimizer.zero_grad()
    loss.backward(retain_graph=True)
    optimizer.step()
