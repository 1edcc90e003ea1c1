"""train.csv and val.csv with one header, and no numbers in the output."""

import csv

import toy
from truth import Truth

truth = Truth("numpy")
with open("train.csv", "w", newline="") as train_file, open("val.csv", "w", newline="") as val_file:
    train_log, val_log = csv.writer(train_file), csv.writer(val_file)
    for log in (train_log, val_log):
        log.writerow(["epoch", "loss", "acc"])
    for epoch, loss, acc, val_loss, val_acc in toy.epochs(15, truth, seed=15):
        train_log.writerow([epoch, loss, acc])
        val_log.writerow([epoch, val_loss, val_acc])
print("Done.")
truth.minimize("val_loss", "validation loss")
truth.maximize("val_acc", "validation accuracy")
truth.save()
