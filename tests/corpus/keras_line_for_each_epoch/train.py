"""Keras with verbose=2, and the messages of its checkpoint and learning rate callbacks."""

import keras
import toy
import toy_keras
from truth import Truth

truth = Truth("keras")
train, validation, _ = toy.splits()
callbacks = [
    keras.callbacks.ModelCheckpoint("best.keras", save_best_only=True, verbose=1),
    keras.callbacks.ReduceLROnPlateau(factor=0.5, patience=4, verbose=1),
]
model = toy_keras.compiled_model(seed=1)
toy_keras.record(model.fit(*train, epochs=12, validation_data=validation, callbacks=callbacks, verbose=2), truth)
truth.minimize("val_loss", "validation loss", decimals=4)
truth.maximize("val_accuracy", "validation accuracy", decimals=4)
truth.minimize("loss", "training loss", decimals=4)
truth.save()
