"""XGBoost's cross-validation, with a mean and a deviation for each round."""

import toy
import xgboost
from truth import Truth

truth = Truth("xgboost-cpu")
data = xgboost.DMatrix(*toy.dataset(400, seed=1, classes=2))
results = xgboost.cv({"objective": "reg:squarederror", "max_depth": 4}, data, 25, nfold=4, seed=0, verbose_eval=True)
truth.add("training RMSE", *results["train-rmse-mean"])
truth.add("test RMSE", *results["test-rmse-mean"])
truth.minimize("test-rmse", "test RMSE", decimals=5)
truth.save()
