"""The task of toy.py as a Lightning module."""

import lightning
import toy_torch
from torch.nn.functional import cross_entropy


class Classifier(lightning.LightningModule):
    """Logs under the given names, and records each validation in `truth`."""

    def __init__(self, truth, train_loss="train_loss", val_loss="val_loss", val_acc="val_acc", seed=0):
        super().__init__()
        self.truth = truth
        self.train_loss, self.val_loss, self.val_acc = train_loss, val_loss, val_acc
        self.model, self.optimizer = toy_torch.model_and_optimizer(seed)

    def configure_optimizers(self):
        return self.optimizer

    def training_step(self, batch):
        features, labels = batch
        loss = cross_entropy(self.model(features), labels)
        self.log(self.train_loss, loss, prog_bar=True)
        self.truth.add("training loss of each batch", loss.item())
        return loss

    def validation_step(self, batch):
        features, labels = batch
        logits = self.model(features)
        self.log(self.val_loss, cross_entropy(logits, labels), prog_bar=True)
        self.log(self.val_acc, (logits.argmax(1) == labels).float().mean(), prog_bar=True)

    def on_validation_end(self):
        if not self.trainer.sanity_checking:
            metrics = self.trainer.callback_metrics
            self.truth.add_split("validation", metrics[self.val_loss], metrics[self.val_acc])
