"""scikit-learn's cross_validate with a line for each fold, and the mean with its deviation."""

import toy
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import cross_validate
from truth import Truth

truth = Truth("scikit-learn")
model = RandomForestClassifier(20, random_state=0)
results = cross_validate(model, *toy.dataset(320, seed=1), cv=5, return_train_score=True, verbose=3)
scores = results["test_score"]
print(f"CV accuracy: {scores.mean():.4f} +/- {scores.std():.4f}")
for fold, score in enumerate(scores, 1):
    truth.add(f"fold {fold} accuracy", score)
folds = list(truth.curves)
truth.maximize("cv_accuracy", *folds, decimals=4)
truth.maximize("test_score", *folds, decimals=3)
truth.save()
