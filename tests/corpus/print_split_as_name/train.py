"""Accuracies named only by their split, in the manner of the OGB and PyTorch Geometric examples."""

import toy
from truth import Truth

truth = Truth("numpy")
splits = toy.splits()
network = toy.Network(seed=35)
rows = []
for epoch in range(1, 19):
    loss, _ = network.train_epoch(*splits[0])
    train, valid, test = (100 * network.evaluate(*split)[1] for split in splits)
    print(f"Run: 01, Epoch: {epoch:02d}, Loss: {loss:.4f}, Train: {train:.2f}%, Valid: {valid:.2f}% Test: {test:.2f}%")
    rows.append((valid, train, test))
    truth.add_split("training", loss, train)
    truth.add("validation accuracy", valid)
    truth.add("test accuracy", test)
valid, train, test = max(rows)
print(f"Run 01:\nHighest Train: {max(truth.curves['training accuracy']):.2f}\nHighest Valid: {valid:.2f}")
print(f"  Final Train: {train:.2f}\n   Final Test: {test:.2f}")
truth.maximize("Valid", "validation accuracy", decimals=2)
truth.minimize("Loss", "training loss", decimals=4)
truth.save()
