"""Lightning's TensorBoard logger, with zeros as placeholders for the metrics of log_hyperparams."""

import lightning
import toy_lightning
import toy_torch
from lightning.pytorch.loggers import TensorBoardLogger
from truth import Truth

truth = Truth("lightning", "tensorboard")
train, validation, _ = toy_torch.loaders()
logger = TensorBoardLogger(".", default_hp_metric=False)
logger.log_hyperparams({"lr": 0.006, "hidden": 128}, {"val_loss": 0, "val_acc": 0})
trainer = lightning.Trainer(max_epochs=12, logger=logger, log_every_n_steps=4, enable_progress_bar=False)
trainer.fit(toy_lightning.Classifier(truth, seed=2), train, validation)
truth.minimize("val_loss", "validation loss")
truth.maximize("val_acc", "validation accuracy")
truth.save()
