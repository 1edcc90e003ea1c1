"""LightGBM's line for each round, and the best round again once it stops early."""

import lightgbm
import toy
from truth import Truth

truth = Truth("lightgbm")
train, validation = (lightgbm.Dataset(*split) for split in toy.splits(classes=2)[:2])
results = {}
lightgbm.train(
    {
        "objective": "regression",
        "metric": ["l2", "auc"],
        "learning_rate": 0.3,
        "min_data_in_leaf": 8,
        "force_col_wise": True,
        "seed": 0,
        "max_depth": 4,
        "num_leaves": 6,
    },
    train,
    60,
    valid_sets=[train, validation],
    valid_names=["training", "valid"],
    callbacks=[lightgbm.record_evaluation(results), lightgbm.log_evaluation(), lightgbm.early_stopping(12)],
)
for split, curves in results.items():
    for name, values in curves.items():
        truth.add(f"{split} {name}", *values)
truth.minimize("valid_l2", "valid l2", decimals=6)
truth.maximize("valid's auc", "valid auc", decimals=6)
truth.save()
