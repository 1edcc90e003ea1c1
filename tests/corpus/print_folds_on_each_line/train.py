"""Four folds counted from 0, named on every line, with a line for each split."""

import numpy as np
import toy
from truth import Truth

truth = Truth("numpy")
features, labels = toy.dataset(340, seed=7)
for fold in range(4):
    held_out = np.arange(len(labels)) % 4 == fold
    network = toy.Network(seed=fold)
    for epoch in range(8):
        trained = network.train_epoch(features[~held_out], labels[~held_out])
        validated = network.evaluate(features[held_out], labels[held_out])
        for split, (loss, acc) in (("train", trained), ("valid", validated)):
            print(f"[fold {fold}][epoch {epoch}] {split} loss={loss:.4f} acc={acc:.4f}")
        truth.add_split(f"fold {fold} training", *trained)
        truth.add_split(f"fold {fold} validation", *validated)
truth.minimize("valid_loss", *(f"fold {fold} validation loss" for fold in range(4)), decimals=4)
truth.maximize("val_acc", *(f"fold {fold} validation accuracy" for fold in range(4)), decimals=4)
truth.save()
