"""Iterations with a loss, and now and then an estimate on both splits, in the manner of nanoGPT."""

import time

import toy
from truth import Truth

truth = Truth("numpy")
train, validation, _ = toy.splits()
network = toy.Network(seed=10)
print("tokens per iteration will be: 640\nnumber of parameters: 0.00M")
for iteration in range(161):
    if iteration % 20 == 0:
        train_loss, val_loss = network.evaluate(*train)[0], network.evaluate(*validation)[0]
        print(f"step {iteration}: train loss {train_loss:.4f}, val loss {val_loss:.4f}")
        truth.add("training loss", train_loss)
        truth.add("validation loss", val_loss)
    start = time.monotonic()
    loss, _ = network.step(*next(network.batches(*train)))
    if iteration % 5 == 0:
        print(f"iter {iteration}: loss {loss:.4f}, time {1000 * (time.monotonic() - start):.2f}ms, mfu 0.01%")
        truth.add("training loss of a batch", loss)
truth.minimize("val_loss", "validation loss", decimals=4)
truth.minimize("train_loss", "training loss", decimals=4)
truth.save()
