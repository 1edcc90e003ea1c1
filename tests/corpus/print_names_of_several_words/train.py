"""Names of several words and numbers with exponents, in the manner of Megatron-LM."""

import math

import toy
from truth import Truth

truth = Truth("numpy")
train, validation, _ = toy.splits()
network = toy.Network(seed=11)
for iteration in range(8, 129, 8):
    loss, _ = network.train_epoch(*train)
    print(
        f" iteration {iteration:8d}/{128:8d} | consumed samples: {32 * iteration:12d} | learning rate: {network.lr:.3E}"
        f" | global batch size: {32:5d} | lm loss: {loss:.6E} | loss scale: 1.0 | number of nan iterations:   0 |"
    )
    truth.add("training loss", loss)
    if iteration % 32 == 0:
        val_loss, _ = network.evaluate(*validation)
        line = (
            f" validation loss at iteration {iteration} | lm loss value: {val_loss:.6E}"
            f" | lm loss PPL: {math.exp(val_loss):.6E} | "
        )
        print("-" * len(line), line, "-" * len(line), sep="\n")
        truth.add("validation loss", val_loss)
        truth.add("validation perplexity", math.exp(val_loss))
truth.minimize("lm loss", "training loss", decimals=6)
truth.minimize("lm loss value", "validation loss", decimals=6)
truth.minimize("lm_loss_ppl", "validation perplexity", decimals=6)
truth.save()
