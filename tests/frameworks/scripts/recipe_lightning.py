"""What comes before the lines of the Lightning recipe. The first attempt of run 1 crashes half-way."""

import argparse
import os
import time

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint  # noqa: F401
from torch.utils.data import DataLoader, TensorDataset

parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float)
parser.add_argument("--out")
args = parser.parse_args()


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def loss(self, batch):
        return torch.nn.functional.mse_loss(self.layer(batch[0]), batch[1])

    def training_step(self, batch, index):
        if (os.environ["GPUQ_RUN_ID"], os.environ["GPUQ_ATTEMPT"], self.current_epoch) == ("1", "1", 6):
            os._exit(1)
        time.sleep(0.15)  # so that there is something left to stop
        return self.loss(batch)

    def validation_step(self, batch, index):
        self.log("val_loss", self.loss(batch))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=args.lr)


torch.manual_seed(0)
inputs = torch.randn(16, 4)
model = Model()
train_batches = val_batches = DataLoader(
    TensorDataset(inputs, inputs.sum(1, keepdim=True)), batch_size=8, num_workers=2
)
