"""The suite's data sets: how each is read, and how predictions for it are scored."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

ERROR_RATE, LOG_LOSS, RMSE = "error", "log loss", "RMSE"


@dataclass(frozen=True)
class DataSet:
    kind: str
    metric: str = ERROR_RATE
    target: str | None = None  # of a set that comes as CSV
    series: str | None = None  # of a long table: the column that names each signal
    coded: bool = False  # every column is a category, written as an integer
    flips: bool = True  # a mirror image keeps its class

    @property
    def limit(self):
        return 120.0 if self.kind == "photos" else 60.0

    def path(self, folder: Path, role):
        """Where the "train" or "test" part is. An archive signal has both in one file."""
        return folder / ("data.npz" if self.kind == "signals" else f"{role}.csv" if self.target else role)

    def read(self, folder: Path, role):
        """The inputs (an array, a table or file names) and a label for each example. Classes are text."""
        path = self.path(folder, role)
        if self.kind == "signals":
            with np.load(path) as arrays:
                return arrays[f"x_{role}"], arrays[f"y_{role}"].astype(str)
        if self.target:
            table = pd.read_csv(path)
            labels = (table.drop_duplicates(self.series) if self.series else table)[self.target]
            return table.drop(columns=self.target), np.array(labels.tolist(), float if self.metric == RMSE else str)
        files = sorted(path.glob("*/[!.]*"))
        return [str(file) for file in files], np.array([file.parent.name for file in files])

    def error(self, labels, predicted, classes=()):
        """`predicted` holds labels or numbers or, for log loss, a probability for each of `classes`."""
        if len(predicted) != len(labels):
            raise ValueError(f"{len(predicted)} predictions for {len(labels)} test examples")
        if self.metric == LOG_LOSS:
            column = {str(name): at for at, name in enumerate(classes)}
            of_truth = predicted[np.arange(len(labels)), [column[label] for label in labels]]
            return float(-np.log(of_truth.astype(float).clip(1e-15)).mean())
        predicted = predicted.reshape(labels.shape)
        if self.metric == RMSE:
            return float(np.sqrt(np.mean((predicted - labels) ** 2)))
        return float(np.mean(predicted.astype(str) != labels))


SETS = {
    **dict.fromkeys(("tf_flowers", "trashnet", "eurosat"), DataSet("photos")),
    "gtsrb_signs": DataSet("photos", flips=False),
    **dict.fromkeys(
        ("OSULeaf", "Adiac", "ItalyPowerDemand", "Earthquakes", "FordA", "Handwriting", "NATOPS"), DataSet("signals")
    ),
    "JapaneseVowels": DataSet("signals of unequal length", target="label", series="series_id"),
    "fsdd": DataSet("sound"),
    "adult": DataSet("tables", LOG_LOSS, "income"),
    "bank_marketing": DataSet("tables", LOG_LOSS, "y"),
    "credit_g": DataSet("tables", LOG_LOSS, "class"),
    "amazon_access": DataSet("tables", LOG_LOSS, "ACTION", coded=True),
    "california_housing": DataSet("tables", RMSE, "median_house_value"),
    "bike_sharing": DataSet("tables", RMSE, "cnt"),
    "concrete": DataSet("tables", RMSE, "strength"),
    "sms_spam": DataSet("text", LOG_LOSS, "type"),
}


def save_predictions(path, predicted, classes=()):
    """Without pickles, since another Python environment may read them."""
    np.savez(path, predicted=np.array(np.asarray(predicted).tolist()), classes=np.array(list(classes), str))
