"""scikit-learn's MLPClassifier with verbose and early stopping."""

import toy
from sklearn.neural_network import MLPClassifier
from truth import Truth

truth = Truth("scikit-learn")
model = MLPClassifier(
    learning_rate_init=0.01, early_stopping=True, validation_fraction=0.3, random_state=0, verbose=True
)
model.fit(*toy.dataset(400, seed=1))
truth.add("training loss", *model.loss_curve_)
truth.add("validation score", *model.validation_scores_)
truth.maximize("validation_score", "validation score", decimals=6)
truth.minimize("loss", "training loss", decimals=8)
truth.save()
