"""The task of toy.py for PyTorch."""

import torch
import toy
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def loaders(classes=3):
    """Returns loaders of the training, validation and test sets."""
    train, validation, test = (TensorDataset(*map(torch.from_numpy, split)) for split in toy.splits(classes))
    return DataLoader(train, 32, shuffle=True), DataLoader(validation, 32), DataLoader(test, 32)


def model_and_optimizer(seed=0, classes=3):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(toy.FEATURES, 128), nn.ReLU(), nn.Linear(128, classes))
    return model, torch.optim.Adam(model.parameters(), lr=0.006)


def run_batch(model, features, labels, optimizer=None):
    """Returns a batch's loss and logits, and trains on it if there is an optimizer."""
    logits = model(features)
    loss = nn.functional.cross_entropy(logits, labels)
    if optimizer:
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return loss.item(), logits.detach()


def count_correct(logits, labels, top=1):
    return (logits.topk(top).indices == labels[:, None]).sum().item()


def run_epoch(model, loader, optimizer=None):
    """Returns the loss and the accuracy of one pass."""
    total_loss = correct = 0
    for features, labels in loader:
        loss, logits = run_batch(model, features, labels, optimizer)
        total_loss += loss * len(labels)
        correct += count_correct(logits, labels)
    return total_loss / len(loader.dataset), correct / len(loader.dataset)
