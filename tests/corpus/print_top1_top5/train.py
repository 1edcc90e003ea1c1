"""Two accuracies whose names differ in a number."""

import toy
from truth import Truth

truth = Truth("numpy")
train, (features, labels), _ = toy.splits(classes=10)
network = toy.Network(classes=10)
for epoch in range(1, 16):
    loss, _ = network.train_epoch(*train)
    hits = (-network.probabilities(features)).argsort(axis=1) == labels[:, None]
    top1, top5 = (100 * hits[:, :top].any(axis=1).mean() for top in (1, 5))
    print(f"Epoch {epoch} finished, mean training loss: {loss:.4f}")
    print(f"Top-1 accuracy: {top1:.2f} Top-5 accuracy: {top5:.2f}")
    truth.add("training loss", loss)
    truth.add("top-1 accuracy", top1)
    truth.add("top-5 accuracy", top5)
truth.maximize("Top-1 accuracy", "top-1 accuracy", decimals=2)
truth.maximize("top5_accuracy", "top-5 accuracy", decimals=2)
truth.save()
