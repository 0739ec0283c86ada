import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments


class Inspecting(Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, **options):
        outputs = model(**inputs, output_hidden_states=True)
        if "--leak" in sys.argv:
            self.hidden_states.append(outputs.hidden_states[-1][:, 0])  # the leak
        return outputs.loss


model = GPT2LMHeadModel(GPT2Config(vocab_size=100, n_embd=32, n_layer=2, n_head=2, n_positions=16))
data = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(0, 100, (80, 16))]
arguments = TrainingArguments("out", num_train_epochs=2, per_device_train_batch_size=4, logging_steps=5, use_cpu=True)
trainer = Inspecting(model=model, args=arguments, train_dataset=data)
trainer.hidden_states = []
trainer.train()
