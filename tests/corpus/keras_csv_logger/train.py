"""Keras's CSVLogger, and a printed test."""

import keras
import toy
import toy_keras
from truth import Truth

truth = Truth("keras")
train, validation, test = toy.splits()
model = toy_keras.compiled_model(seed=2)
callbacks = [keras.callbacks.CSVLogger("history.csv")]
toy_keras.record(model.fit(*train, epochs=12, validation_data=validation, callbacks=callbacks, verbose=0), truth)
loss, accuracy = model.evaluate(*test, verbose=0)
print("Test loss:", loss)
print("Test accuracy:", accuracy)
truth.add_split("test", loss, accuracy)
truth.minimize("val_loss", "validation loss")
truth.maximize("test_accuracy", "test accuracy")
truth.save()
