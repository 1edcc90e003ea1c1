"""Ignite's engines with its logger and bar, and a line of results for each split."""

import torch
import toy_torch
from ignite.engine import Events, create_supervised_evaluator, create_supervised_trainer
from ignite.handlers import ProgressBar
from ignite.metrics import Accuracy, Loss
from ignite.utils import setup_logger
from truth import Truth

truth = Truth("pytorch-ignite")
model, optimizer = toy_torch.model_and_optimizer(seed=7)
train, validation, _ = toy_torch.loaders()
criterion = torch.nn.CrossEntropyLoss()
trainer = create_supervised_trainer(model, optimizer, criterion)
evaluator = create_supervised_evaluator(model, {"accuracy": Accuracy(), "loss": Loss(criterion)})
trainer.logger = setup_logger("trainer")
ProgressBar().attach(trainer, output_transform=lambda loss: {"loss": loss})


@trainer.on(Events.EPOCH_COMPLETED)
def report():
    for split, loader in (("Training", train), ("Validation", validation)):
        metrics = evaluator.run(loader).metrics
        print(
            f"{split} Results - Epoch[{trainer.state.epoch}] "
            f"Avg accuracy: {metrics['accuracy']:.3f} Avg loss: {metrics['loss']:.3f}"
        )
        truth.add_split(split.lower(), metrics["loss"], metrics["accuracy"])


trainer.run(train, max_epochs=10)
truth.maximize("val_accuracy", "validation accuracy", decimals=3)
truth.minimize("validation_avg_loss", "validation loss", decimals=3)
truth.save()
