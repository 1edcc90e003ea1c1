"""Meters that show `value (average)`, and a summary of each test, in the manner of PyTorch's ImageNet example."""

import time

import numpy as np
import toy_torch
from truth import Truth

truth = Truth("torch")
model, optimizer = toy_torch.model_and_optimizer(seed=3, classes=10)
train, validation, _ = toy_torch.loaders(classes=10)
FORMATS = {"Time": "6.3f", "Loss": ".4e", "Acc@1": "6.2f", "Acc@5": "6.2f"}


def run(prefix, loader, optimizer=None):
    rows, sizes = [], []
    for index, (features, labels) in enumerate(loader):
        start = time.monotonic()
        loss, logits = toy_torch.run_batch(model, features, labels, optimizer)
        top1, top5 = (100 * toy_torch.count_correct(logits, labels, top) / len(labels) for top in (1, 5))
        rows.append([time.monotonic() - start, loss, top1, top5])
        sizes.append(len(labels))
        averages = np.average(rows, axis=0, weights=sizes)
        if index % 3 == 0:
            meters = zip(FORMATS.items(), rows[-1], averages, strict=True)
            shown = [f"{name} {value:{form}} ({average:{form}})" for (name, form), value, average in meters]
            print(f"{prefix}[{index + 1}/{len(loader)}]", *shown, sep="\t")
    return averages[1:]


print("=> creating model 'mlp'")
for epoch in range(10):
    loss, top1, _ = run(f"Epoch: [{epoch}]", train, optimizer)
    truth.add_split("training", loss, top1)
    loss, top1, top5 = run("Test: ", validation)
    print(f" *   Acc@1 {top1:.3f} Acc@5 {top5:.3f}")
    truth.add_split("test", loss, top1)
    truth.add("test top-5 accuracy", top5)
truth.maximize("test_acc@1", "test accuracy", decimals=2)
truth.minimize("test_loss", "test loss", decimals=4)
truth.save()
