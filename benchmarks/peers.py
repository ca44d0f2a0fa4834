"""A peer on our split, for headline.py: python peers.py TOOL DATA.npz SECONDS SEED FOLDER

Each keeps the weights of its best validation epoch. The deadline cuts the training in hand, which is then scored.
"""

import json
import sys
import time
from importlib import metadata
from pathlib import Path

BEGAN = time.monotonic()

import keras  # noqa: E402
import numpy as np  # noqa: E402


class StopTrial(keras.callbacks.Callback):
    """Saves the best model by validation, and ends everything at the deadline. Tuners copy their callbacks."""

    def __init__(self, seconds, path):
        super().__init__()
        self.deadline, self.path, self.best, self.trainings = BEGAN + seconds, path, -1.0, 0

    def __deepcopy__(self, memo):
        return self

    def on_train_begin(self, logs=None):
        self.trainings += 1

    def on_train_batch_end(self, batch, logs=None):
        self.model.stop_training |= time.monotonic() > self.deadline

    def on_epoch_end(self, epoch, logs):
        if logs.get("val_accuracy", -1.0) > self.best:
            self.best = logs["val_accuracy"]
            self.model.save(self.path)
        if time.monotonic() > self.deadline:
            raise KeyboardInterrupt  # the one exception that no tuner retries


def network(shape, classes, filters, dropout, rate):
    model = keras.Sequential([keras.Input(shape), keras.layers.Rescaling(1 / 255)])
    for count in filters:
        for _ in range(2):
            model.add(keras.layers.Conv2D(count, 3, padding="same", activation="relu"))
            model.add(keras.layers.BatchNormalization())
        model.add(keras.layers.MaxPooling2D())
        model.add(keras.layers.Dropout(dropout))
    model.add(keras.layers.Flatten())
    model.add(keras.layers.Dense(classes, activation="softmax"))
    model.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


def textbook(x, y, seed, folder, **fit):
    network(x.shape[1:], int(y.max()) + 1, (32, 64), 0.3, 1e-3).fit(x, y, batch_size=64, epochs=10_000, **fit)


def hyperband(x, y, seed, folder, **fit):
    import keras_tuner

    def build(hp):
        filters = [hp.Int(f"filters_{block}", 16, 128, step=16) for block in range(hp.Int("blocks", 1, 3))]
        rate = hp.Float("rate", 1e-4, 1e-2, sampling="log")
        return network(x.shape[1:], int(y.max()) + 1, filters, hp.Float("dropout", 0, 0.5), rate)

    tuner = keras_tuner.Hyperband(build, "val_accuracy", 4, hyperband_iterations=100, seed=seed + 1, directory=folder)
    tuner.search(x, y, batch_size=64, **fit)


def autokeras(x, y, seed, folder, **fit):
    import autokeras

    autokeras.ImageClassifier(objective="val_accuracy", seed=seed + 1, directory=folder).fit(x, y, **fit)


def main(tool, arrays, seconds, seed, folder):
    data, folder = np.load(arrays), Path(folder)
    folder.mkdir(exist_ok=True)
    x, y, held = data["x"], data["y"], np.isin(np.arange(len(data["y"])), data["validation"])
    referee = StopTrial(float(seconds), folder / "best.keras")
    keras.utils.set_random_seed(int(seed))
    try:
        peer = {"textbook": textbook, "hyperband": hyperband, "autokeras": autokeras}[tool]
        peer(x[~held], y[~held], int(seed), folder, validation_data=(x[held], y[held]), callbacks=[referee], verbose=2)
    except KeyboardInterrupt:
        if time.monotonic() < referee.deadline:
            raise
    predicted = keras.models.load_model(referee.path, compile=False).predict(data["x_test"], verbose=0).argmax(1)
    libraries = ["keras", "tensorflow", *{"hyperband": ["keras-tuner"], "autokeras": ["autokeras"]}.get(tool, [])]
    summary = {
        "validation_score": referee.best,
        "test_score": float(np.mean(predicted == data["y_test"])),
        "trials": referee.trainings,
        "versions": {name: metadata.version(name) for name in libraries},
    }
    (folder / "summary.json").write_text(json.dumps(summary))


if __name__ == "__main__":
    main(*sys.argv[1:])
