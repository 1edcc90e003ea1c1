"""Lightning's CSVLogger, with the default progress bar and early stopping's messages."""

import lightning
import toy_lightning
import toy_torch
from lightning.pytorch.callbacks import EarlyStopping
from lightning.pytorch.loggers import CSVLogger
from truth import Truth

truth = Truth("lightning")
train, validation, _ = toy_torch.loaders()
stopping = EarlyStopping("val/loss", patience=6, verbose=True)
trainer = lightning.Trainer(max_epochs=20, logger=CSVLogger("."), log_every_n_steps=4, callbacks=[stopping])
trainer.fit(toy_lightning.Classifier(truth, "train/loss", "val/loss", "val/acc", seed=1), train, validation)
truth.minimize("val/loss", "validation loss")
truth.maximize("val/acc", "validation accuracy")
truth.save()
