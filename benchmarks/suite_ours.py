"""This package on a set of the suite: the command that a user would type, and its model's test predictions.

python -m benchmarks.suite_ours SET_FOLDER RUN_FOLDER PREDICTIONS.npz
"""

import sys
from pathlib import Path

import numpy as np

import deepswarm_tf
from benchmarks.suite_sets import ERROR_RATE, LOG_LOSS, SETS, save_predictions

OURS = {"ants": [], "no search": ["--trials", "1"], "random search": ["--strategy", "random"]}


def arguments(folder, scratch, validation):
    """What the command line is told about the set in `folder`."""
    data = SETS[folder.name]
    source = data.path(folder, "train")
    if data.kind == "signals" and validation:
        with np.load(source) as arrays:
            source = scratch / "train.npz"
            np.savez(source, x_train=arrays["x_train"], y_train=arrays["y_train"])
    told = ["--data", source]
    if data.kind != "signals" and not validation:
        told += ["--test", data.path(folder, "test")]
    if data.target:
        told += ["--target", data.target]
    if data.series:
        told += ["--series", data.series]
    if data.metric == ERROR_RATE and data.kind != "photos":
        told += ["--metric", "accuracy"]
    return told


def predict(folder, run, output):
    data, result = SETS[folder.name], deepswarm_tf.load(run)
    # A CSV is given as a file, so that its cells are parsed as the training file's were.
    inputs = str(data.path(folder, "test")) if data.target else data.read(folder, "test")[0]
    if data.metric == LOG_LOSS:
        save_predictions(output, result.predict_proba(inputs), result.classes)
    else:
        save_predictions(output, result.predict(inputs))


if __name__ == "__main__":
    predict(*map(Path, sys.argv[1:]))
