"""skorch's table, which colours each value that is the best so far."""

import skorch
import torch
import toy
import toy_torch
from truth import Truth

truth = Truth("skorch")
model, _ = toy_torch.model_and_optimizer(seed=6)
net = skorch.NeuralNetClassifier(
    model, criterion=torch.nn.CrossEntropyLoss, optimizer=torch.optim.Adam, lr=0.006, batch_size=32, max_epochs=14
)
net.fit(*toy.dataset(400, seed=1))
truth.add("training loss", *net.history[:, "train_loss"])
truth.add("validation loss", *net.history[:, "valid_loss"])
truth.add("validation accuracy", *net.history[:, "valid_acc"])
truth.minimize("valid_loss", "validation loss", decimals=4)
truth.maximize("valid_acc", "validation accuracy", decimals=4)
truth.save()
