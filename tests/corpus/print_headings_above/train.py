"""The split is a heading, and each number has its own line below it."""

import toy
from truth import Truth

truth = Truth("numpy")
for epoch, loss, acc, val_loss, val_acc in toy.epochs(12, truth, seed=4):
    print(f"\n======== Epoch {epoch} / 12 ========")
    print(f"Training...\n  Loss: {loss:.4f}\n  Accuracy: {acc:.4f}")
    print(f"\nRunning Validation...\n  Loss: {val_loss:.4f}\n  Accuracy: {val_acc:.4f}")
print("\nTraining complete!")
truth.maximize("val_accuracy", "validation accuracy", decimals=4)
truth.minimize("validation_loss", "validation loss", decimals=4)
truth.save()
