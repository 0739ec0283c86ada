"""A convolutional GAN, with two optimizers and lists of losses for a plot."""
import torch
from torch import nn

generator = nn.Sequential(
    nn.ConvTranspose2d(32, 32, 4), nn.BatchNorm2d(32), nn.ReLU(True),
    nn.ConvTranspose2d(32, 16, 4, 2, 1), nn.BatchNorm2d(16), nn.ReLU(True),
    nn.ConvTranspose2d(16, 3, 4, 2, 1), nn.Tanh(),
)
critic = nn.Sequential(
    nn.Conv2d(3, 16, 4, 2, 1), nn.LeakyReLU(0.2, True),
    nn.Conv2d(16, 32, 4, 2, 1), nn.BatchNorm2d(32), nn.LeakyReLU(0.2, True),
    nn.Conv2d(32, 1, 4), nn.Flatten(0),
)
for_generator, for_critic = (torch.optim.Adam(net.parameters(), 2e-4) for net in (generator, critic))
criterion = nn.BCEWithLogitsLoss()
batches = torch.rand(650, 3, 16, 16).split(32)
history = []
for epoch in range(6):
    for real in batches:
        ones = torch.ones(len(real))
        critic.zero_grad()
        criterion(critic(real), ones).backward()
        fake = generator(torch.randn(len(real), 32, 1, 1))
        criterion(critic(fake.detach()), 1 - ones).backward()
        for_critic.step()
        generator.zero_grad()
        loss = criterion(critic(fake), ones)
        loss.backward()
        for_generator.step()
        history.append(loss.item())
    preview = generator(torch.zeros(8, 32, 1, 1)).detach()
