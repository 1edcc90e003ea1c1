"""One line for each epoch, after the settings and before a test."""

import toy
from truth import Truth

truth = Truth("numpy")
print("Namespace(lr=0.2, batch_size=32, epochs=15, weight_decay=0.0, loss='ce', seed=0)")
print("Model has 2,944 parameters")
for epoch, loss, acc, val_loss, val_acc in toy.epochs(15, truth):
    print(f"Epoch {epoch}/15 | loss {loss:.4f} | acc {acc:.1%} | val_loss {val_loss:.4f} | val_acc {val_acc:.1%}")
    truth.add("validation accuracy in percent", 100 * val_acc)
truth.minimize("val_loss", "validation loss", decimals=4)
truth.maximize("val_acc", "validation accuracy in percent", decimals=1)
truth.minimize("loss", "training loss", decimals=4)
truth.save()
