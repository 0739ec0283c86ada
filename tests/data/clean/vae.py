"""A variational autoencoder, fed by a DataLoader whose last batch is short."""
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

encoder = nn.Sequential(nn.Linear(784, 200), nn.ReLU(), nn.Linear(200, 40))
decoder = nn.Sequential(nn.Linear(20, 200), nn.ReLU(), nn.Linear(200, 784))
optimizer = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()])
images = DataLoader(TensorDataset(torch.rand(2000, 784)), batch_size=64, shuffle=True, num_workers=1)


def loss_of(batch):
    mean, log_variance = encoder(batch).chunk(2, 1)
    rebuilt = decoder(mean + torch.randn_like(mean) * (log_variance / 2).exp())
    divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum() / 2
    return nn.functional.binary_cross_entropy_with_logits(rebuilt, batch, reduction="sum") + divergence


def train():
    total = 0
    for (batch,) in images:
        optimizer.zero_grad()
        loss = loss_of(batch)
        loss.backward()
        optimizer.step()
        total += loss.item()
    return total


if __name__ == "__main__":
    for epoch in range(5):
        print(epoch, train())
        with torch.no_grad():
            samples = decoder(torch.randn(64, 20)).sigmoid()
