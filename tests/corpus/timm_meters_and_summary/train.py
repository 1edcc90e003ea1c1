"""timm's AverageMeter in lines like those of its training script, and its summary.csv."""

import logging
import runpy
from collections import OrderedDict
from importlib.util import find_spec
from pathlib import Path

import toy_torch
from truth import Truth

# Importing all of timm would need torchvision.
utils = Path(find_spec("timm").origin).parent / "utils"
metrics, summary = runpy.run_path(f"{utils}/metrics.py"), runpy.run_path(f"{utils}/summary.py")
AverageMeter, accuracy, update_summary = metrics["AverageMeter"], metrics["accuracy"], summary["update_summary"]

truth = Truth("timm", "torch")
logging.basicConfig(format="%(message)s", level="INFO")
model, optimizer = toy_torch.model_and_optimizer(seed=4, classes=10)
train, validation, _ = toy_torch.loaders(classes=10)
output = Path("output/train/mlp")
output.mkdir(parents=True)
for epoch in range(10):
    train_loss = AverageMeter()
    for index, (features, labels) in enumerate(train):
        train_loss.update(toy_torch.run_batch(model, features, labels, optimizer)[0], len(labels))
        if index % 4 == 0 or index == 7:
            logging.info(
                f"Train: {epoch} [{index:>4d}/8 ({(index + 1) / 8:>4.0%})]  "
                f"Loss: {train_loss.val:#.3g} ({train_loss.avg:#.3g})  LR: 6.000e-03"
            )
    loss, top1, top5 = AverageMeter(), AverageMeter(), AverageMeter()
    for index, (features, labels) in enumerate(validation):
        batch_loss, logits = toy_torch.run_batch(model, features, labels)
        for meter, value in zip((loss, top1, top5), (batch_loss, *accuracy(logits, labels, (1, 5))), strict=True):
            meter.update(float(value), len(labels))
        if index % 3 == 0:
            logging.info(
                f"Test: [{index:>4d}/6]  Loss: {loss.val:>7.3f} ({loss.avg:>6.3f})  "
                f"Acc@1: {top1.val:>7.3f} ({top1.avg:>7.3f})  Acc@5: {top5.val:>7.3f} ({top5.avg:>7.3f})"
            )
    evaluated = OrderedDict(loss=loss.avg, top1=top1.avg, top5=top5.avg)
    update_summary(epoch, OrderedDict(loss=train_loss.avg), evaluated, output / "summary.csv", 6e-3, epoch == 0)
    truth.add("training loss", train_loss.avg)
    truth.add_split("validation", loss.avg, top1.avg)
accuracies = truth.curves["validation accuracy"]
logging.info(f"*** Best metric: {max(accuracies)} (epoch {accuracies.index(max(accuracies))})")
truth.maximize("Acc@1", "validation accuracy", decimals=3)
truth.maximize("eval_top1", "validation accuracy")
truth.minimize("eval_loss", "validation loss")
truth.save()
