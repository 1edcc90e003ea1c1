"""A small classification task with noisy labels, and a NumPy network for it.

Every model overfits this task within a few epochs. So training and validation curves have clearly different bests,
and the best validation value is seldom the last.
"""

import numpy as np

FEATURES = 20


def dataset(size, seed, classes=3):
    """Returns features and labels. Every seed draws from the same distribution."""
    centres = np.random.default_rng(1000).normal(scale=0.5, size=(classes, FEATURES))
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=size)
    features = centres[labels] + random.normal(size=(size, FEATURES))
    noisy_labels = np.where(random.random(size) < 0.15, random.integers(classes, size=size), labels)
    return features.astype("float32"), noisy_labels


def splits(classes=3):
    """Returns the training, validation and test sets."""
    return dataset(256, 1, classes), dataset(211, 2, classes), dataset(157, 3, classes)


class Network:
    """One hidden layer, trained by plain SGD."""

    def __init__(self, seed=0, classes=3, lr=0.2):
        self.random = np.random.default_rng(seed)
        self.lr = lr
        self.first = self.random.normal(scale=0.2, size=(FEATURES, 128))
        self.second = self.random.normal(scale=0.05, size=(128, classes))

    def probabilities(self, features):
        odds = np.exp(np.maximum(features @ self.first, 0) @ self.second)
        return odds / odds.sum(axis=1, keepdims=True)

    def evaluate(self, features, labels):
        """Returns the loss and the accuracy."""
        predicted = self.probabilities(features)
        loss = -np.log(predicted[np.arange(len(labels)), labels]).mean()
        return float(loss), float((predicted.argmax(axis=1) == labels).mean())

    def batches(self, features, labels, size=32):
        order = self.random.permutation(len(labels))
        for start in range(0, len(labels), size):
            rows = order[start : start + size]
            yield features[rows], labels[rows]

    def step(self, features, labels):
        """Trains on a batch, and returns its loss and accuracy from before."""
        before = self.evaluate(features, labels)
        hidden = np.maximum(features @ self.first, 0)
        error = self.probabilities(features)
        error[np.arange(len(labels)), labels] -= 1
        error /= len(labels)
        self.first -= self.lr * features.T @ (error @ self.second.T * (hidden > 0))
        self.second -= self.lr * hidden.T @ error
        return before

    def train_epoch(self, features, labels):
        """Returns the mean loss and accuracy of the epoch's batches."""
        loss, accuracy = np.mean([self.step(*batch) for batch in self.batches(features, labels)], axis=0)
        return float(loss), float(accuracy)


def epochs(count, truth, seed=0):
    """Trains a network, and yields each epoch's number, training loss and accuracy, and validation loss and accuracy.

    The four curves are recorded in `truth`.
    """
    train, validation, _ = splits()
    network = Network(seed)
    for epoch in range(1, count + 1):
        trained = network.train_epoch(*train)
        validated = network.evaluate(*validation)
        truth.add_split("training", *trained)
        truth.add_split("validation", *validated)
        yield epoch, *trained, *validated
