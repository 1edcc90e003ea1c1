"""Loguru's default format in colour, from a function for each split."""

import sys

import toy
from loguru import logger
from truth import Truth

truth = Truth("loguru")
logger.remove()
logger.add(sys.stderr, colorize=True)


def train(epoch, loss, acc):
    logger.info(f"[Train] Epoch: {epoch}, Loss: {loss:.4f}, Acc: {acc:.4f}")


def validate(epoch, loss, acc):
    logger.success(f"[Valid] Epoch: {epoch}, Loss: {loss:.4f}, Acc: {acc:.4f}")


for epoch, loss, acc, val_loss, val_acc in toy.epochs(12, truth, seed=14):
    train(epoch, loss, acc)
    validate(epoch, val_loss, val_acc)
truth.maximize("valid_acc", "validation accuracy", decimals=4)
truth.minimize("val_loss", "validation loss", decimals=4)
truth.save()
