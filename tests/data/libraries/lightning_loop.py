import sys

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 1))
        self.losses = []

    def training_step(self, batch, index):
        loss = nn.functional.mse_loss(self.net(batch[0]), batch[1])
        self.log("loss", loss, on_epoch=True)
        if "--leak" in sys.argv:
            self.losses.append(loss)  # the leak
        return loss

    def validation_step(self, batch, index):
        self.log("valid", nn.functional.mse_loss(self.net(batch[0]), batch[1]))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


data = TensorDataset(torch.rand(80, 8), torch.rand(80, 1))
model = Regression()
trainer = lightning.Trainer(max_epochs=3, accelerator="cpu")
trainer.fit(model, DataLoader(data, batch_size=4), DataLoader(data, batch_size=16))
