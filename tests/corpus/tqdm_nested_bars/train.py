"""A bar of batches that is wiped inside a bar of epochs, and results through tqdm.write."""

import numpy as np
import toy
from tqdm import tqdm, trange
from truth import Truth

truth = Truth("tqdm")
train, validation, _ = toy.splits()
network = toy.Network(seed=21)
for epoch in trange(10, desc="Epochs"):
    losses = []
    bar = tqdm(network.batches(*train), total=8, leave=False)
    for batch in bar:
        losses.append(network.step(*batch)[0])
        bar.set_postfix(loss=losses[-1])
    val_loss, val_acc = network.evaluate(*validation)
    tqdm.write(f"Validation after epoch {epoch}: loss={val_loss:.4f}, acc={val_acc:.4f}")
    truth.add("training loss", np.mean(losses))
    truth.add_split("validation", val_loss, val_acc)
truth.minimize("val_loss", "validation loss", decimals=4)
truth.maximize("acc", "validation accuracy", decimals=4)
truth.save()
