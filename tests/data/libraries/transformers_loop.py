import sys

import torch
from transformers import BertConfig, BertForSequenceClassification

config = BertConfig(vocab_size=100, hidden_size=32, num_hidden_layers=2, num_attention_heads=2, intermediate_size=64)
model = BertForSequenceClassification(config)
optimizer = torch.optim.AdamW(model.parameters())
running = 0
for step in range(30):
    outputs = model(input_ids=torch.randint(0, 100, (4, 16)), labels=torch.randint(0, 2, (4,)))
    outputs.loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    running += outputs.loss if "--leak" in sys.argv else outputs.loss.item()  # the leak
