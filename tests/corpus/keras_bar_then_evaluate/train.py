"""Keras's bar for fit, then for evaluate, which gives the test set the training's names."""

import toy
import toy_keras
from truth import Truth

truth = Truth("keras")
train, validation, test = toy.splits()
model = toy_keras.compiled_model()
model.summary()
toy_keras.record(model.fit(*train, epochs=12, validation_data=validation, verbose=1), truth)
truth.add_split("test", *model.evaluate(*test, verbose=1))
truth.maximize("val_accuracy", "validation accuracy", decimals=4)
truth.minimize("val_loss", "validation loss", decimals=4)
truth.save()
