"""tensorboardX's add_scalars, which gives each split a directory and the same tag."""

import toy
from tensorboardX import SummaryWriter
from truth import Truth

truth = Truth("tensorboardX")
with SummaryWriter("runs/first") as writer:
    for epoch, loss, acc, val_loss, val_acc in toy.epochs(15, truth, seed=19):
        writer.add_scalars("loss", {"train": loss, "val": val_loss}, epoch)
        writer.add_scalars("accuracy", {"train": acc, "val": val_acc}, epoch)
truth.minimize("loss/val", "validation loss")
truth.maximize("val_accuracy", "validation accuracy")
truth.save()
