"""River's progressive validation, on a stream whose labels drift."""

import toy
from river import evaluate, linear_model, metrics
from truth import Truth

truth = Truth("river")
features, labels = toy.dataset(3000, seed=1, classes=2)
metric = metrics.Accuracy() + metrics.F1()


class Recording(linear_model.LogisticRegression):
    seen = 0

    def learn_one(self, x, y):
        self.seen += 1
        if self.seen % 250 == 0:
            truth.add("accuracy", 100 * metric[0].get())
            truth.add("F1", 100 * metric[1].get())
        super().learn_one(x, y)


stream = [
    (dict(enumerate(map(float, row))), bool(label) != (index > 2200))
    for index, (row, label) in enumerate(zip(features, labels, strict=True))
]
evaluate.progressive_val_score(stream, Recording(), metric, print_every=250, show_time=True, show_memory=True)
truth.maximize("Accuracy", "accuracy", decimals=2)
truth.maximize("F1", "F1", decimals=2)
truth.save()
