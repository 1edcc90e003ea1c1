"""A loss for some batches, and test results under a heading, in the manner of PyTorch's quickstart."""

import toy_torch
from truth import Truth

truth = Truth("torch")
model, optimizer = toy_torch.model_and_optimizer(seed=2)
train, test, _ = toy_torch.loaders()
print("Using cpu device")
print(model)
for epoch in range(1, 11):
    print(f"Epoch {epoch}\n" + "-" * 31)
    for index, batch in enumerate(train):
        loss, _ = toy_torch.run_batch(model, *batch, optimizer)
        if index % 3 == 0:
            print(f"loss: {loss:>7f}  [{32 * (index + 1):>5d}/{256:>5d}]")
            truth.add("training loss of a batch", loss)
    loss, acc = toy_torch.run_epoch(model, test)
    print(f"Test Error: \n Accuracy: {100 * acc:>0.1f}%, Avg loss: {loss:>8f} \n")
    truth.add_split("test", loss, 100 * acc)
print("Done!")
truth.maximize("Accuracy", "test accuracy", decimals=1)
truth.minimize("avg_loss", "test loss", decimals=6)
truth.save()
