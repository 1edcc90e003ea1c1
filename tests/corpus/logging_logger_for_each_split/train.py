"""The logger's name says which split a line is about, in the manner of fairseq."""

import logging
import math

import toy
from truth import Truth

truth = Truth("numpy")
logging.basicConfig(
    format="%(asctime)s | %(levelname)s | %(name)s | %(message)s", datefmt="%Y-%m-%d %H:%M:%S", level="INFO"
)
best = math.inf
for epoch, loss, _, val_loss, _ in toy.epochs(12, truth, seed=12):
    best = min(best, val_loss)
    logging.getLogger("trainer").info(f"begin training epoch {epoch}")
    logging.getLogger("valid").info(
        f"epoch {epoch:03d} | valid on 'valid' subset | loss {val_loss:.3f} | ppl {math.exp(val_loss):.2f}"
        f" | bsz 211 | num_updates {8 * epoch} | best_loss {best:.3f}"
    )
    logging.getLogger("train").info(
        f"epoch {epoch:03d} | loss {loss:.3f} | ppl {math.exp(loss):.2f} | bsz 32 | num_updates {8 * epoch} | lr 0.2"
    )
    truth.add("validation perplexity", math.exp(val_loss))
truth.minimize("valid_loss", "validation loss", decimals=3)
truth.minimize("valid_ppl", "validation perplexity", decimals=2)
truth.minimize("train_loss", "training loss", decimals=3)
truth.save()
