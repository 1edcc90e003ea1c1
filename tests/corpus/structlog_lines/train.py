"""structlog's default lines, with the phase bound to the logger."""

import structlog
import toy
from truth import Truth

truth = Truth("structlog")
log = structlog.get_logger().bind(run="baseline-3")
log.info("starting", lr=0.2, max_epochs=13)
for epoch, loss, acc, val_loss, val_acc in toy.epochs(13, truth, seed=31):
    log.info("epoch_finished", phase="train", epoch=epoch, loss=round(loss, 4), accuracy=round(acc, 4))
    log.info("epoch_finished", phase="validation", epoch=epoch, loss=round(val_loss, 4), accuracy=round(val_acc, 4))
truth.minimize("val_loss", "validation loss", decimals=4)
truth.maximize("validation_accuracy", "validation accuracy", decimals=4)
truth.save()
