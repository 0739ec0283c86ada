# leakloop: 1
# verdict: grows
# A GRU state carried with retain_graph, and no weight update.
import torch
import torch.nn.functional as F
from torch import nn
from tqdm import tqdm


class Agent(nn.Module):
    def __init__(self):
        super().__init__()
        self.encode = nn.Linear(348, 32)
        self.cell = nn.GRUCell(32, 32)
        self.decode = nn.Linear(32, 550)
        self.register_buffer("ranks", torch.arange(55).int())

    def init_hidden(self):
        return torch.rand(1, 32).unsqueeze(0).expand(32, 27, -1)

    def forward(self, x, state):
        h = self.cell(F.relu(self.encode(x)), state.reshape(-1, 32))
        logits = self.decode(h)
        share = (torch.softmax(logits, dim=-1).argmax(dim=-1) + 1).float() / 550
        cut = torch.ceil(share * 55 - 1).int()
        values, order = torch.sort(logits.view(-1, 10, 55), dim=2)
        mask = (self.ranks <= cut.unsqueeze(-1)).float().unsqueeze(1)
        return (values * mask).sum(dim=2), h


def train(agent, steps=10000):
    optimizer = torch.optim.Adam(agent.parameters())
    hidden = agent.init_hidden()
    for i in tqdm(range(steps), desc="training"):
        now, hidden = agent(torch.rand(864, 348), hidden)
        later, unused = agent(torch.rand(864, 348), hidden)
        loss = ((now - later.detach()) ** 2).mean()
        optimizer.zero_grad()
        loss.backward(retain_graph=True)


def main():
    train(Agent())


if __name__ == "__main__":
    main()
