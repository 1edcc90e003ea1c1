"""A Python dict for each epoch, with a dict for each split."""

import toy
from truth import Truth

truth = Truth("numpy")
print({"lr": 0.2, "epochs": 14, "model": {"hidden": 128, "dropout": 0.0}})
for epoch, loss, acc, val_loss, val_acc in toy.epochs(14, truth, seed=2):
    print({"epoch": epoch, "train": {"loss": loss, "acc": acc}, "val": {"loss": val_loss, "acc": val_acc}})
truth.minimize("val_loss", "validation loss")
truth.maximize("val/acc", "validation accuracy")
truth.save()
