import torch
from torch.utils.data import DataLoader, TensorDataset

if __name__ == "__main__":
    data = TensorDataset(torch.randn(120, 8), torch.randint(0, 2, (120,)))
    model = torch.nn.Linear(8, 2)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    targets = []
    for x, y in DataLoader(data, batch_size=4, num_workers=1, multiprocessing_context="fork"):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
        targets.append(y)
