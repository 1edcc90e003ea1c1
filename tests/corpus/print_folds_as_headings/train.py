"""Five folds, one after the other, each under a heading."""

import numpy as np
import toy
from truth import Truth

truth = Truth("numpy")
features, labels = toy.dataset(320, seed=1)
for fold in range(1, 6):
    print(f"========== Fold {fold}/5 ==========")
    held_out = np.arange(len(labels)) % 5 == fold - 1
    network = toy.Network(seed=fold)
    for epoch in range(1, 9):
        loss, _ = network.train_epoch(features[~held_out], labels[~held_out])
        val_loss, val_acc = network.evaluate(features[held_out], labels[held_out])
        print(f"Epoch {epoch} - train_loss: {loss:.4f}  val_loss: {val_loss:.4f}  val_acc: {val_acc:.4f}")
        truth.add_split(f"fold {fold} validation", val_loss, val_acc)
truth.maximize("val_acc", *(f"fold {fold} validation accuracy" for fold in range(1, 6)), decimals=4)
truth.minimize("val_loss", *(f"fold {fold} validation loss" for fold in range(1, 6)), decimals=4)
truth.save()
