"""The task of toy.py for Keras."""

import keras
import toy


def compiled_model(seed=0):
    keras.utils.set_random_seed(seed)
    layers = [keras.Input((toy.FEATURES,)), keras.layers.Dense(128, "relu"), keras.layers.Dense(3, "softmax")]
    model = keras.Sequential(layers)
    model.compile(keras.optimizers.Adam(0.006), "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def record(history, truth):
    for split, prefix in (("training", ""), ("validation", "val_")):
        for name in ("loss", "accuracy"):
            truth.add(f"{split} {name}", *history.history[prefix + name])
