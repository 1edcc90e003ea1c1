"""A printed loss for each epoch, and a table with a loss for each sample."""

import numpy as np
import pandas as pd
import toy
from truth import Truth

truth = Truth("pandas")
train, (features, labels), _ = toy.splits()
network = toy.Network(seed=16)
for epoch in range(12):
    loss, _ = network.train_epoch(*train)
    print(f"epoch {epoch}: loss={loss:.4f}")
    truth.add("training loss", loss)
predicted = network.probabilities(features)
losses = -np.log(predicted[np.arange(len(labels)), labels])
pd.DataFrame({"label": labels, "prediction": predicted.argmax(axis=1), "loss": losses}).to_csv("predictions.csv")
truth.minimize("loss", "training loss", decimals=4)
truth.save()
