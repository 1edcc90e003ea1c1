"""A dict of NumPy scalars, which NumPy 2 prints with their types."""

import numpy as np
import toy
from truth import Truth

truth = Truth("numpy")
for epoch, loss, _, val_loss, val_acc in toy.epochs(12, truth, seed=3):
    print(f"epoch {epoch} train", {"loss": np.float32(loss)})
    print(f"epoch {epoch} valid", {"loss": np.float32(val_loss), "accuracy": np.float64(val_acc)})
truth.minimize("valid_loss", "validation loss")
truth.maximize("accuracy", "validation accuracy")
truth.save()
