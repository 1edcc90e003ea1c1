"""TabNet with a training and a validation set."""

import toy
from pytorch_tabnet.tab_model import TabNetClassifier
from truth import Truth

truth = Truth("pytorch-tabnet")
train, validation, _ = toy.splits(classes=2)
model = TabNetClassifier(seed=0, n_steps=1, optimizer_params={"lr": 0.05})
model.fit(
    *train,
    eval_set=[train, validation],
    eval_name=["train", "valid"],
    eval_metric=["auc"],
    max_epochs=30,
    patience=7,
    batch_size=64,
    virtual_batch_size=32,
)
truth.add("training loss", *model.history["loss"])
truth.add("training AUC", *model.history["train_auc"])
truth.add("validation AUC", *model.history["valid_auc"])
truth.maximize("valid_auc", "validation AUC", decimals=5)
truth.minimize("loss", "training loss", decimals=5)
truth.save()
