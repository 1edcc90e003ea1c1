"""A table written through fastprogress, in the manner of fastai."""

import toy
from fastprogress.fastprogress import force_console_behavior, format_time
from truth import Truth

truth = Truth("fastprogress")
master_bar, _ = force_console_behavior()
bar = master_bar(range(14))
results = toy.epochs(14, truth, seed=32)
for epoch in bar:
    if epoch == 0:
        bar.write(["epoch", "train_loss", "valid_loss", "error_rate", "time"], table=True)
    _, loss, _, val_loss, val_acc = next(results)
    bar.write([str(epoch), *(f"{value:.6f}" for value in (loss, val_loss, 1 - val_acc)), format_time(0)], table=True)
    if val_loss == min(truth.curves["validation loss"]):
        print(f"Better model found at epoch {epoch} with valid_loss value: {val_loss}.")
    truth.add("validation error rate", 1 - val_acc)
truth.minimize("error_rate", "validation error rate", decimals=6)
truth.minimize("valid_loss", "validation loss", decimals=6)
truth.save()
