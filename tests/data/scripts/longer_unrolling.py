import torch

cell = torch.nn.GRUCell(4, 8)
optimizer = torch.optim.SGD(cell.parameters(), lr=0.01)
for length in range(1, 31):
    state = torch.zeros(2, 8)
    outputs = []
    for position in range(length):
        state = cell(torch.randn(2, 4), state)
        outputs.append(state)
    loss = torch.stack(outputs).pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
