"""A JSON object for each split and epoch, in which the split is a value."""

import json

import toy
from truth import Truth

truth = Truth("numpy")
print(json.dumps({"event": "start", "lr": 0.2, "epochs": 14}))
for epoch, loss, acc, val_loss, val_acc in toy.epochs(14, truth, seed=9):
    print(json.dumps({"epoch": epoch, "split": "train", "loss": loss, "accuracy": acc}))
    print(json.dumps({"epoch": epoch, "split": "val", "loss": val_loss, "accuracy": val_acc}))
truth.minimize("val_loss", "validation loss")
truth.maximize("val_accuracy", "validation accuracy")
truth.save()
