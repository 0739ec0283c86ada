"""An LSTM that is trained by truncated backpropagation, and evaluated after each epoch."""
import torch
from torch import nn

WORDS, WIDTH, SPAN = 500, 64, 20
embedding, lstm, decoder = nn.Embedding(WORDS, WIDTH), nn.LSTM(WIDTH, WIDTH, 2, dropout=0.2), nn.Linear(WIDTH, WORDS)
model = nn.ModuleList([embedding, lstm, decoder])
train_text, held_out = torch.randint(WORDS, (807, 10)), torch.randint(WORDS, (213, 10))


def losses(text):
    state = None
    for start in range(0, len(text) - 1, SPAN):
        targets = text[start + 1 : start + 1 + SPAN]
        output, state = lstm(embedding(text[start : start + len(targets)]), state)
        state = tuple(each.detach() for each in state)
        yield nn.functional.cross_entropy(decoder(output).flatten(0, 1), targets.flatten())


history = []
for epoch in range(4):
    model.train()
    for loss in losses(train_text):
        model.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 0.25)
        for parameter in model.parameters():
            parameter.data.add_(parameter.grad, alpha=-1.0)
        history.append(loss.item())
    model.eval()
    with torch.no_grad():
        print(epoch, sum(loss.item() for loss in losses(held_out)))
