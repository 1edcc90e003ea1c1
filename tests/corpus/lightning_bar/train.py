"""Lightning's tqdm bar alone, with three digits."""

import lightning
import toy_lightning
import toy_torch
from lightning.pytorch.callbacks import TQDMProgressBar
from truth import Truth

truth = Truth("lightning")
train, validation, _ = toy_torch.loaders()
trainer = lightning.Trainer(max_epochs=10, logger=False, enable_checkpointing=False, callbacks=[TQDMProgressBar()])
trainer.fit(toy_lightning.Classifier(truth), train, validation)
truth.minimize("val_loss", "validation loss", decimals=3)
truth.maximize("val_acc", "validation accuracy", decimals=3)
truth.save()
