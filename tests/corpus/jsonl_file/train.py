"""metrics.jsonl with training and evaluation records at different rates."""

import json
from pathlib import Path

import toy
from truth import Truth

truth = Truth("numpy")
train, validation, _ = toy.splits()
network = toy.Network(seed=17)
Path("logs").mkdir()
print("Logging to logs/metrics.jsonl")
with open("logs/metrics.jsonl", "w") as log:
    for step in range(1, 121):
        loss, _ = network.step(*next(network.batches(*train)))
        if step % 4 == 0:
            print(json.dumps({"step": step, "train/loss": loss, "lr": network.lr}), file=log)
            truth.add("training loss", loss)
        if step % 12 == 0:
            val_loss, val_acc = network.evaluate(*validation)
            print(json.dumps({"step": step, "eval/loss": val_loss, "eval/acc": val_acc}), file=log)
            truth.add_split("validation", val_loss, val_acc)
truth.minimize("eval/loss", "validation loss")
truth.maximize("eval/acc", "validation accuracy")
truth.save()
