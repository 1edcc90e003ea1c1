"""A bar for training and one for validation, both with the running means as `loss` and `acc`."""

import toy_torch
from tqdm import tqdm
from truth import Truth

truth = Truth("tqdm", "torch")
model, optimizer = toy_torch.model_and_optimizer(seed=5)
train, validation, _ = toy_torch.loaders()


def run(description, loader, optimizer=None):
    total_loss = correct = seen = 0
    bar = tqdm(loader, desc=description)
    for features, labels in bar:
        loss, logits = toy_torch.run_batch(model, features, labels, optimizer)
        total_loss += loss * len(labels)
        correct += toy_torch.count_correct(logits, labels)
        seen += len(labels)
        bar.set_postfix(loss=f"{total_loss / seen:.4f}", acc=f"{correct / seen:.4f}")
    return total_loss / seen, correct / seen


for epoch in range(1, 11):
    truth.add_split("training", *run(f"Epoch {epoch}/10 [Train]", train, optimizer))
    truth.add_split("validation", *run(f"Epoch {epoch}/10 [Val]", validation))
truth.minimize("val_loss", "validation loss", decimals=4)
truth.maximize("val_acc", "validation accuracy", decimals=4)
truth.save()
