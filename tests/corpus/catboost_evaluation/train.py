"""CatBoost's line for each round, which names the splits and no metric."""

import catboost
import toy
from truth import Truth

truth = Truth("catboost")
train, validation, _ = toy.splits(classes=2)
model = catboost.CatBoostClassifier(iterations=40, learning_rate=0.4, depth=4, random_seed=0, thread_count=1)
model.fit(*train, eval_set=validation)
truth.add("training loss", *model.evals_result_["learn"]["Logloss"])
truth.add("validation loss", *model.evals_result_["validation"]["Logloss"])
truth.minimize("test", "validation loss", decimals=7)
truth.minimize("learn", "training loss", decimals=7)
truth.save()
