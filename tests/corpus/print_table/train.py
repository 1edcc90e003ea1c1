"""A header once, then a row of bare numbers for each epoch."""

import time

import toy
from truth import Truth

truth = Truth("numpy")
start = time.monotonic()
print(f"{'Epoch':^7} | {'Train Loss':^12} | {'Val Loss':^10} | {'Val Acc':^9} | {'Elapsed':^9}")
print("-" * 60)
for epoch, loss, _, val_loss, val_acc in toy.epochs(16, truth, seed=5):
    print(f"{epoch:^7} | {loss:^12.6f} | {val_loss:^10.6f} | {val_acc:^9.4f} | {time.monotonic() - start:^9.2f}")
truth.minimize("val_loss", "validation loss", decimals=6)
truth.maximize("Val Acc", "validation accuracy", decimals=4)
truth.save()
