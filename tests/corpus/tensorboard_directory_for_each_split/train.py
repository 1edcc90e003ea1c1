"""Event files in Train/ and Val/ with the same tags."""

import toy
from torch.utils.tensorboard import SummaryWriter
from truth import Truth

truth = Truth("torch", "tensorboard")
with SummaryWriter("logs/Train") as train_writer, SummaryWriter("logs/Val") as val_writer:
    for epoch, loss, acc, val_loss, val_acc in toy.epochs(15, truth, seed=22):
        train_writer.add_scalar("loss", loss, epoch)
        train_writer.add_scalar("acc", acc, epoch)
        val_writer.add_scalar("loss", val_loss, epoch)
        val_writer.add_scalar("acc", val_acc, epoch)
truth.minimize("val_loss", "validation loss")
truth.maximize("Val/acc", "validation accuracy")
truth.save()
