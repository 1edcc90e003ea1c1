"""PyTorch's add_scalars, beside a plain scalar and a histogram."""

import numpy as np
import toy
from torch.utils.tensorboard import SummaryWriter
from truth import Truth

truth = Truth("torch", "tensorboard")
with SummaryWriter("runs/mlp") as writer:
    for epoch, loss, _, val_loss, val_acc in toy.epochs(12, truth, seed=23):
        writer.add_scalars("Loss", {"Training": loss, "Validation": val_loss}, epoch)
        writer.add_scalar("Accuracy/val", val_acc, epoch)
        writer.add_histogram("losses", np.array([loss, val_loss]), epoch, bins=4)
truth.minimize("Loss/Validation", "validation loss")
truth.maximize("Accuracy/val", "validation accuracy")
truth.save()
