"""Lines about the best value so far and about patience, among the epochs' own."""

import math

import toy
from truth import Truth

truth = Truth("numpy")
best, best_epoch = math.inf, 0
for epoch, loss, _, val_loss, val_acc in toy.epochs(40, truth, seed=6):
    print(f"Epoch: {epoch} \tTraining Loss: {loss:.6f} \tValidation Loss: {val_loss:.6f} \tVal Acc: {val_acc:.4f}")
    if val_loss < best:
        print(f"Validation loss decreased ({best:.6f} --> {val_loss:.6f}).  Saving model ...")
        best, best_epoch = val_loss, epoch
    else:
        print(f"No improvement for {epoch - best_epoch} of 8 epochs (best validation loss so far: {best:.6f})")
    if epoch - best_epoch == 8:
        print(f"Early stopping. Best validation loss: {best:.6f} at epoch {best_epoch}")
        break
truth.minimize("validation_loss", "validation loss", decimals=6)
truth.maximize("val_acc", "validation accuracy", decimals=4)
truth.save()
