"""XGBoost's scikit-learn interface, which numbers its evaluation sets: the first here is the training set."""

import toy
import xgboost
from truth import Truth

truth = Truth("xgboost-cpu")
train, validation, _ = toy.splits(classes=2)
model = xgboost.XGBClassifier(n_estimators=30, eval_metric=["logloss", "auc"], random_state=0)
model.fit(*train, eval_set=[train, validation])
for split, curves in zip(("training", "validation"), model.evals_result().values(), strict=True):
    for name, values in curves.items():
        truth.add(f"{split} {name}", *values)
truth.minimize("validation_1-logloss", "validation logloss", decimals=5)
truth.maximize("validation_1-auc", "validation auc", decimals=5)
truth.save()
