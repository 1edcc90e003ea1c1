"""Lines between rules, in the manner of PyTorch's word language model."""

import math
import time

import toy
from truth import Truth

truth = Truth("numpy")
train, validation, test = toy.splits(classes=10)
network = toy.Network(seed=36, classes=10, lr=0.4)
for epoch in range(1, 13):
    start = time.monotonic()
    for index, batch in enumerate(network.batches(*train), 1):
        loss, _ = network.step(*batch)
        if index % 3 == 0:
            print(
                f"| epoch {epoch:3d} | {index:5d}/{8:5d} batches | lr {network.lr:02.2f} | "
                f"ms/batch {1000 * (time.monotonic() - start) / index:5.2f} | "
                f"loss {loss:5.2f} | ppl {math.exp(loss):8.2f}"
            )
            truth.add("training perplexity", math.exp(loss))
    loss, _ = network.evaluate(*validation)
    line = (
        f"| end of epoch {epoch:3d} | time: {time.monotonic() - start:5.2f}s | "
        f"valid loss {loss:5.2f} | valid ppl {math.exp(loss):8.2f}"
    )
    print("-" * 89, line, "-" * 89, sep="\n")
    truth.add("validation loss", loss)
    truth.add("validation perplexity", math.exp(loss))
loss, _ = network.evaluate(*test)
print("=" * 89, f"| End of training | test loss {loss:5.2f} | test ppl {math.exp(loss):8.2f}", "=" * 89, sep="\n")
truth.add("test perplexity", math.exp(loss))
truth.minimize("valid_ppl", "validation perplexity", decimals=2)
truth.minimize("val_loss", "validation loss", decimals=2)
truth.minimize("test_ppl", "test perplexity", decimals=2)
truth.save()
