"""A line for each phase with the same names, in the manner of PyTorch's transfer learning tutorial."""

import toy_torch
from truth import Truth

truth = Truth("torch")
model, optimizer = toy_torch.model_and_optimizer()
train, validation, _ = toy_torch.loaders()
for epoch in range(14):
    print(f"Epoch {epoch}/13\n" + "-" * 10)
    for phase, split, loader in (("train", "training", train), ("val", "validation", validation)):
        loss, acc = toy_torch.run_epoch(model, loader, optimizer if phase == "train" else None)
        print(f"{phase} Loss: {loss:.4f} Acc: {acc:.4f}")
        truth.add_split(split, loss, acc)
    print()
print("Training complete in 0m 1s")
print(f"Best val Acc: {max(truth.curves['validation accuracy']):4f}")
truth.maximize("val_acc", "validation accuracy", decimals=4)
truth.minimize("val_loss", "validation loss", decimals=4)
truth.maximize("train_acc", "training accuracy", decimals=4)
truth.save()
