"""One real `build_model` on Fashion-MNIST: our tuners with early dropping, and KerasTuner's Hyperband.

python -m benchmarks.tuner_fashion --data <folder of idx files> --tuners hyperband colony --seeds 1
"""

import argparse
import gzip
import json
import tempfile
import time
from pathlib import Path

import keras
import keras_tuner
import numpy as np
from sklearn.model_selection import train_test_split

RESULTS = Path(__file__).parent / "results" / "tuner_fashion.json"
MAX_EPOCHS = 9


def build_model(hp: keras_tuner.HyperParameters) -> keras.Model:
    model = keras.Sequential([keras.Input((28, 28, 1)), keras.layers.Rescaling(1 / 255)])
    for block in range(hp.Int("blocks", 1, 3)):
        model.add(keras.layers.Conv2D(hp.Int(f"filters_{block}", 16, 128, step=16), 3, padding="same"))
        model.add(keras.layers.MaxPooling2D())
        model.add(keras.layers.BatchNormalization(momentum=0.9))
        model.add(keras.layers.ReLU())
    model.add(keras.layers.Flatten())
    model.add(keras.layers.Dense(hp.Int("units", 32, 256, step=2, sampling="log"), activation="relu"))
    model.add(keras.layers.Dropout(hp.Float("dropout", 0.0, 0.5)))
    model.add(keras.layers.Dense(10, activation="softmax"))
    optimizer = keras.optimizers.Adam(hp.Float("rate", 1e-4, 1e-2, sampling="log"))
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model


class TimedHyperband(keras_tuner.Hyperband):
    """Hyperband has no time limit of its own. Like ours, it may score the trial that the deadline cuts short."""

    deadline: float

    def on_batch_end(self, trial: object, model: keras.Model, batch: int, logs: object = None) -> None:
        if time.monotonic() > self.deadline:
            model.stop_training = True

    def pre_create_trial(self) -> None:
        if time.monotonic() > self.deadline:
            self.oracle.max_trials = len(self.oracle.trials)


def make_tuner(name: str, seconds: float, seed: int, directory: str) -> keras_tuner.Tuner:
    shared = {"objective": "val_accuracy", "max_epochs": MAX_EPOCHS, "factor": 3, "seed": seed, "directory": directory}
    if name == "hyperband":
        hyperband = TimedHyperband(build_model, hyperband_iterations=100, **shared)
        hyperband.deadline = time.monotonic() + seconds
        return hyperband
    from deepswarm_tf.tuner import AntColony, Genetic

    return {"colony": AntColony, "genetic": Genetic}[name](build_model, time_budget=seconds, **shared)


def read_part(folder: Path, part: str) -> tuple[np.ndarray, np.ndarray]:
    def read(name: str, header: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((folder / name).read_bytes()), np.uint8, offset=header)

    return read(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28, 1), read(f"{part}-labels-idx1-ubyte.gz", 8)


def measure(name: str, folder: Path, seconds: float, seed: int) -> dict[str, object]:
    images, labels = read_part(folder, "train")
    x, x_held, y, y_held = train_test_split(images, labels, test_size=0.1, stratify=labels, random_state=0)
    keras.utils.set_random_seed(seed)
    with tempfile.TemporaryDirectory() as directory:
        started, cpu_started = time.monotonic(), time.process_time()
        tuner = make_tuner(name, seconds, seed, directory)
        tuner.search(x, y, validation_data=(x_held, y_held), batch_size=128, verbose=2)
        wall, cpu = time.monotonic() - started, time.process_time() - cpu_started
        (best,) = tuner.oracle.get_best_trials()
        _, accuracy = tuner.get_best_models()[0].evaluate(*read_part(folder, "t10k"), verbose=0)
    return {
        "validation_error": round(100 * (1 - float(best.score)), 2),
        "test_error": round(100 * (1 - accuracy), 2),
        "trainings": len(tuner.oracle.trials),
        "seconds": round(wall),
        "cpu_seconds": round(cpu),
        "best": best.hyperparameters.values,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="folder of Fashion-MNIST's four idx .gz files")
    parser.add_argument("--tuners", nargs="+", choices=["hyperband", "colony", "genetic"], required=True)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1], help="not 0, which Hyperband takes as unseeded")
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--results", type=Path, default=RESULTS)
    options = parser.parse_args()
    for seed in options.seeds:
        for name in options.tuners:
            result = measure(name, options.data, options.seconds, seed)
            results = json.loads(options.results.read_text()) if options.results.exists() else {}
            results[f"{name}, {options.seconds} s, seed {seed}"] = result
            options.results.write_text(json.dumps(results, indent=1) + "\n")
            print(name, result)


if __name__ == "__main__":
    main()
