"""Episodes of varying length keep their graphs until one backward pass uses them all."""
import random

import torch
from torch import nn

body, actor, critic = nn.Linear(4, 64), nn.Linear(64, 2), nn.Linear(64, 1)
optimizer = torch.optim.Adam(nn.ModuleList([body, actor, critic]).parameters(), 3e-2)
steps = []


def act(observation):
    features = body(observation).relu()
    choices = torch.distributions.Categorical(logits=actor(features))
    action = choices.sample()
    steps.append((choices.log_prob(action), critic(features)[0]))
    return action.item()


def learn():
    terms = []
    for remaining, (log_probability, value) in enumerate(reversed(steps), 1):
        terms.append(-log_probability * (remaining - value.item()) + (value - remaining).abs())
    optimizer.zero_grad()
    torch.stack(terms).sum().backward()
    optimizer.step()
    steps.clear()


for episode in range(60):
    for moment in range(200):
        act(torch.randn(4))
        if moment > 7 and random.random() < 0.08:
            break
    learn()
