"""Weights & Biases offline, whose closing summary is rounded and cut short, beside a printed line for each epoch."""

import toy
import wandb
from truth import Truth

truth = Truth("wandb")
with wandb.init(project="toy", mode="offline", config={"lr": 0.2}) as run:
    for epoch, loss, acc, val_loss, val_acc in toy.epochs(12, truth, seed=20):
        print(f"epoch {epoch} train_loss {loss:.7f} val_loss {val_loss:.7f} val_acc {val_acc:.7f}")
        scaled = {f"weighted/loss_{weight}": weight * loss for weight in range(1, 9)}
        run.log(
            {"epoch": epoch, "train_loss": loss, "train_acc": acc, "val_loss": val_loss, "val_acc": val_acc} | scaled
        )
truth.minimize("val_loss", "validation loss", decimals=7)
truth.maximize("val_acc", "validation accuracy", decimals=7)
truth.save()
