"""One bar whose description has bars in it, in the manner of torchtune."""

import toy
from tqdm import tqdm
from truth import Truth

truth = Truth("tqdm")
train, _, _ = toy.splits()
network = toy.Network(seed=18)
step = 0
for epoch in range(1, 5):
    with tqdm(total=8) as bar:
        for batch in network.batches(*train):
            loss, _ = network.step(*batch)
            step += 1
            bar.update()
            bar.set_description(f"{epoch}|{step}|Loss: {loss}")
            truth.add("training loss", loss)
truth.minimize("Loss", "training loss")
truth.save()
