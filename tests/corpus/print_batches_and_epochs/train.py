"""A loss for every other batch, and the epoch's own lines under like names."""

import numpy as np
import toy
from truth import Truth

truth = Truth("numpy")
train, validation, test = toy.splits()
network = toy.Network(seed=8)
for epoch in range(1, 11):
    losses = []
    for step, batch in enumerate(network.batches(*train), 1):
        losses.append(network.step(*batch)[0])
        if step % 2 == 0:
            print(f"Epoch [{epoch}/10], Step [{step}/8], Loss: {losses[-1]:.4f}")
    val_loss, val_acc = network.evaluate(*validation)
    print(f"==> Epoch {epoch} Train Loss: {np.mean(losses):.4f}")
    print(f"==> Epoch {epoch} Val Loss: {val_loss:.4f}, Accuracy: {val_acc:.4f}")
    truth.add("training loss", np.mean(losses))
    truth.add_split("validation", val_loss, val_acc)
test_loss, test_acc = network.evaluate(*test)
print(f"Test Loss: {test_loss:.4f}, Accuracy: {test_acc:.4f}")
truth.add_split("test", test_loss, test_acc)
truth.minimize("val_loss", "validation loss", decimals=4)
truth.maximize("val_accuracy", "validation accuracy", decimals=4)
truth.maximize("test_accuracy", "test accuracy", decimals=4)
truth.minimize("train_loss", "training loss", decimals=4)
truth.save()
