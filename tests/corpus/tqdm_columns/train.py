"""Columns inside tqdm's descriptions, in the manner of YOLO's trainers."""

import numpy as np
import toy
from sklearn.metrics import average_precision_score, precision_score, recall_score
from tqdm import tqdm
from truth import Truth

truth = Truth("tqdm", "scikit-learn")
train, (features, labels), _ = toy.splits()
network = toy.Network(seed=33)
BAR = "{l_bar}{bar:10}{r_bar}"
print("Starting training for 10 epochs...")
for epoch in range(1, 11):
    print(("\n" + "%11s" * 5) % ("Epoch", "GPU_mem", "cls_loss", "Instances", "Size"))
    losses = []
    bar = tqdm(network.batches(*train), total=8, bar_format=BAR)
    for batch in bar:
        losses.append(network.step(*batch)[0])
        bar.set_description(("%11s" * 2 + "%11.4g" * 3) % (f"{epoch}/10", "0G", np.mean(losses), 32, 640))
    header = ("%22s" + "%11s" * 5) % ("Class", "Images", "Instances", "Box(P", "R", "mAP50)")
    predicted = np.concatenate(
        [network.probabilities(part) for part in tqdm(np.array_split(features, 4), header, bar_format=BAR)]
    )
    precision, recall = (
        score(labels, predicted.argmax(1), average="macro") for score in (precision_score, recall_score)
    )
    mean_ap = average_precision_score(np.eye(3)[labels], predicted)
    print(("%22s" + "%11i" * 2 + "%11.3g" * 3) % ("all", 211, 211, precision, recall, mean_ap))
    truth.add("training loss", np.mean(losses))
    truth.add("precision", precision)
    truth.add("recall", recall)
    truth.add("mAP50", mean_ap)
print("\n10 epochs completed in 0.000 hours.")
truth.maximize("mAP50", "mAP50", decimals=3)
truth.minimize("cls_loss", "training loss", decimals=4)
truth.save()
