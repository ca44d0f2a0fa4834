"""A KerasTuner script with one line changed: `AntColony` stands where `keras_tuner.RandomSearch` stood."""

import tempfile

import keras
import keras_tuner
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from deepswarm_tf.tuner import AntColony


def build_model(hp: keras_tuner.HyperParameters) -> keras.Model:
    model = keras.Sequential([keras.Input((64,)), keras.layers.Rescaling(1 / 16)])
    for layer in range(hp.Int("layers", 1, 3)):
        model.add(keras.layers.Dense(hp.Int(f"units_{layer}", 16, 256, sampling="log"), activation="relu"))
    if hp.Boolean("dropout"):
        model.add(keras.layers.Dropout(hp.Float("dropout_rate", 0.1, 0.5)))
    model.add(keras.layers.Dense(10, activation="softmax"))
    optimizer = keras.optimizers.Adam(hp.Float("learning_rate", 1e-4, 3e-2, sampling="log"))
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def main(max_trials: int = 8) -> float:
    x, x_test, y, y_test = train_test_split(*load_digits(return_X_y=True), test_size=0.2, random_state=0)
    with tempfile.TemporaryDirectory() as directory:
        tuner = AntColony(build_model, objective="val_accuracy", max_trials=max_trials, seed=0, directory=directory)
        tuner.search(x, y, epochs=6, validation_split=0.2, verbose=0)
        tuner.results_summary(1)
        _, accuracy = tuner.get_best_models()[0].evaluate(x_test, y_test, verbose=0)
    print(f"Test accuracy: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
