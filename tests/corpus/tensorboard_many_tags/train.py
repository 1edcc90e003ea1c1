"""The norms of 300 gradients are logged before the first validation loss."""

import numpy as np
import toy
from tensorboardX import SummaryWriter
from truth import Truth

truth = Truth("tensorboardX")
train, validation, _ = toy.splits()
network = toy.Network(seed=25)
with SummaryWriter("tb") as writer:
    for epoch in range(10):
        before = network.first.copy()
        network.train_epoch(*train)
        if epoch % 5 == 0:
            for number, part in enumerate(np.array_split((network.first - before).ravel(), 300)):
                writer.add_scalar(f"grad_norm/block{number}", np.linalg.norm(part) / network.lr, epoch)
        val_loss, _ = network.evaluate(*validation)
        writer.add_scalar("val_loss", val_loss, epoch)
        truth.add("validation loss", val_loss)
truth.minimize("val_loss", "validation loss")
truth.save()
