"""scikit-learn's table of boosting rounds, whose headings have spaces, and a classification report."""

import toy
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.metrics import classification_report
from truth import Truth

truth = Truth("scikit-learn")
train, (features, labels), _ = toy.splits()
model = GradientBoostingClassifier(n_estimators=30, subsample=0.7, random_state=0, verbose=1).fit(*train)
print(classification_report(labels, model.predict(features), digits=4))
truth.add("training loss", *model.train_score_)
truth.add("validation accuracy", model.score(features, labels))
truth.minimize("train_loss", "training loss", decimals=4)
truth.maximize("accuracy", "validation accuracy", decimals=4)
truth.save()
