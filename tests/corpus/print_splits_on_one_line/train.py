"""Both splits on one line, with the same names."""

import toy
from truth import Truth

truth = Truth("numpy")
for epoch, loss, acc, val_loss, val_acc in toy.epochs(15, truth, seed=1):
    print(f"[{epoch:02d}] Train: loss {loss:.3f} acc {acc:.3f} | Val: loss {val_loss:.3f} acc {val_acc:.3f}")
truth.maximize("val_acc", "validation accuracy", decimals=3)
truth.minimize("val_loss", "validation loss", decimals=3)
truth.minimize("train_loss", "training loss", decimals=3)
truth.save()
