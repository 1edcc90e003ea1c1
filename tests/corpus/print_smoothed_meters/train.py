"""Smoothed values and closing sentences, in the manner of DeiT and MAE."""

import datetime

import numpy as np
import toy_torch
from truth import Truth

truth = Truth("torch")
model, optimizer = toy_torch.model_and_optimizer(seed=34, classes=10)
train, validation, _ = toy_torch.loaders(classes=10)


def say(text):
    print(f"[{datetime.datetime.now().time()}] {text}")


def smoothed(values, sizes):
    return f"{np.median(values[-20:]):.4f} ({np.average(values, weights=sizes):.4f})"


say("number of params (M): 0.00")
say("Start training for 10 epochs")
for epoch in range(10):
    losses = []
    for index, batch in enumerate(train):
        losses.append(toy_torch.run_batch(model, *batch, optimizer)[0])
        if index % 4 == 0 or index == 7:
            say(
                f"Epoch: [{epoch}]  [{index}/8]  eta: 0:00:00  lr: 0.006000  "
                f"loss: {smoothed(losses, None)}  time: 0.0012  data: 0.0003"
            )
    say(f"Epoch: [{epoch}] Total time: 0:00:00 (0.0012 s / it)")
    say(f"Averaged stats: lr: 0.006000  loss: {smoothed(losses, None)}")
    truth.add("training loss", np.mean(losses))
    meters, sizes = {"loss": [], "acc1": [], "acc5": []}, []
    for index, (features, labels) in enumerate(validation):
        loss, logits = toy_torch.run_batch(model, features, labels)
        sizes.append(len(labels))
        meters["loss"].append(loss)
        for top in (1, 5):
            meters[f"acc{top}"].append(100 * toy_torch.count_correct(logits, labels, top) / len(labels))
        if index % 3 == 0:
            shown = "  ".join(f"{name}: {smoothed(values, sizes)}" for name, values in meters.items())
            say(f"Test:  [{index}/7]  eta: 0:00:00  {shown}  time: 0.0006  data: 0.0002")
    loss, top1, top5 = (np.average(values, weights=sizes) for values in meters.values())
    truth.add_split("test", loss, top1)
    say("Test: Total time: 0:00:00 (0.0006 s / it)")
    say(f"* Acc@1 {top1:.3f} Acc@5 {top5:.3f} loss {loss:.3f}")
    say(f"Accuracy of the network on the 211 test images: {top1:.1f}%")
    say(f"Max accuracy: {max(truth.curves['test accuracy']):.2f}%")
truth.maximize("acc1", "test accuracy", decimals=3)
truth.minimize("test_loss", "test loss", decimals=3)
truth.save()
