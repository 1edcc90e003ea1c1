"""The logging module, with a time, a file called train.py and a line number before every message."""

import logging

import toy
from truth import Truth

truth = Truth("numpy")
logging.basicConfig(format="[%(asctime)s][%(filename)s:%(lineno)d][%(levelname)s] - %(message)s", level="INFO")
logging.info("Train size: 256, dev size: 211")
for epoch, loss, acc, val_loss, val_acc in toy.epochs(14, truth, seed=13):
    logging.info("Epoch %d, loss = %.5f, accuracy = %.4f, lr = %.1e", epoch, loss, acc, 0.2)
    logging.info("Evaluation on the dev set: loss = %.5f, accuracy = %.4f", val_loss, val_acc)
    logging.info("Saved checkpoint to checkpoints/epoch=%d-loss=%.2f.pt", epoch, val_loss)
truth.maximize("dev_accuracy", "validation accuracy", decimals=4)
truth.minimize("dev_loss", "validation loss", decimals=5)
truth.save()
