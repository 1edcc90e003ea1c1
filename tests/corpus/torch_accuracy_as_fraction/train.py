"""Progress lines, and an accuracy as a fraction with a rounded percentage, in the manner of PyTorch's MNIST example."""

import toy_torch
from truth import Truth

truth = Truth("torch")
model, optimizer = toy_torch.model_and_optimizer(seed=1)
train, test, _ = toy_torch.loaders()
for epoch in range(1, 11):
    for index, batch in enumerate(train):
        loss, _ = toy_torch.run_batch(model, *batch, optimizer)
        if index % 2 == 0:
            print(f"Train Epoch: {epoch} [{32 * index}/256 ({index / 8:.0%})]\tLoss: {loss:.6f}")
            truth.add("training loss of a batch", loss)
    loss, acc = toy_torch.run_epoch(model, test)
    size = len(test.dataset)
    print(f"\nTest set: Average loss: {loss:.4f}, Accuracy: {round(acc * size)}/{size} ({acc:.0%})\n")
    truth.add_split("test", loss, 100 * acc)
truth.maximize("accuracy", "test accuracy", decimals=2)
truth.minimize("test_loss", "test loss", decimals=4)
truth.save()
