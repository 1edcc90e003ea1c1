"""A training that goes back to the checkpoint of epoch 1 with too high a learning rate, and purges what came after."""

import copy
import time

import toy
from torch.utils.tensorboard import SummaryWriter
from truth import Truth

truth = Truth("torch", "tensorboard")
train, validation, _ = toy.splits()


def train_epochs(network, epochs, writer, curve):
    for epoch in epochs:
        loss, _ = network.train_epoch(*train)
        val_loss, _ = network.evaluate(*validation)
        writer.add_scalar("train/loss", loss, epoch)
        writer.add_scalar("val/loss", val_loss, epoch)
        truth.add(curve, val_loss)


network = toy.Network(seed=24, lr=0.03)
with SummaryWriter("tb") as writer:
    train_epochs(network, range(2), writer, "validation loss")
    checkpoint = copy.deepcopy(network)
    train_epochs(network, range(2, 14), writer, "purged validation loss")
time.sleep(1)  # An event file's name has the time in whole seconds.
print("Resuming from the checkpoint")
checkpoint.lr = 1.2
with SummaryWriter("tb", purge_step=2) as writer:
    train_epochs(checkpoint, range(2, 10), writer, "validation loss")
truth.minimize("val/loss", "validation loss")
truth.save()
