"""mistakes.csv: the held-out examples that the delivered model gets wrong, the surest first. It holds no inputs."""

import csv
import math
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from deepswarm_tf.atomic import write_atomically
from deepswarm_tf.problem.codec import Codec
from deepswarm_tf.problem.labels import choose_classes
from deepswarm_tf.problem.predictions import safe_cell
from deepswarm_tf.problem.problem import Part, Problem
from deepswarm_tf.storage.tables import csv_bytes

MISTAKES = "mistakes.csv"
_WORST_SHARE, _MOST_ERRORS = 0.1, 1000  # a regression is a little wrong everywhere

_Found = tuple[np.ndarray, dict[str, list[Any]]]  # positions among the held-out rows, and the columns that follow


class Mistake(NamedTuple):
    """A line of the file."""

    origin_kind: str
    origin: str
    data: str  # "training", or "validation" where that was given apart
    label: str
    predicted: str
    output: str  # the label or target that is furthest off; empty for classification
    size: float  # the probability given to the wrong answer, or a regression's error


def save_mistakes(
    folder: Path, problem: Problem, held_out: list[Part], outputs: np.ndarray, decision_weights: list[float] | None
) -> None:
    labels, outputs = np.concatenate([part.labels for part in held_out]), outputs.astype(np.float32, copy=False)
    if problem.task == "classification":
        rows, columns = _wrong_classes(problem.codec, labels, outputs, decision_weights)
    elif problem.task == "multilabel":
        rows, columns = _wrong_labels(problem.codec, labels, outputs)
    else:
        rows, columns = _largest_errors(problem.codec, labels, outputs)
    origins = np.concatenate([part.origins for part in held_out])[rows]
    if problem.origin_kind == "row":
        origins = origins + 1  # as in the file of predictions
    data = "validation" if problem.validation and not len(problem.split.validation) else "training"
    columns = {problem.origin_kind: origins.tolist(), "data": [data] * len(rows), **columns}
    write_atomically(folder / MISTAKES, csv_bytes([columns, *zip(*columns.values(), strict=True)]))


def load_mistakes(folder: Path, most: int) -> list[Mistake]:
    """The first few. There are none if the file is missing or damaged."""
    try:
        with (folder / MISTAKES).open(encoding="utf-8-sig", newline="") as file:
            headings, *lines = islice(csv.reader(file), 1 + most)
        return [_mistake(dict(zip(headings, map(unguarded, line), strict=True))) for line in lines]
    except (OSError, ValueError, LookupError, csv.Error):
        return []


def _mistake(cells: dict[str, str]) -> Mistake:
    (kind, origin), *_ = cells.items()
    size = float(cells["error" if "error" in cells else "probability"])
    return Mistake(kind, origin, cells["data"], cells["label"], cells["predicted"], cells.get("output", ""), size)


def unguarded(cell: str) -> str:
    return cell[1:] if safe_cell(cell[1:]) == cell else cell


def _wrong_classes(codec: Codec, labels: np.ndarray, outputs: np.ndarray, weights: list[float] | None) -> _Found:
    names, predicted = codec.output_names, choose_classes(outputs, weights)
    rows = np.flatnonzero(predicted != labels)
    # Many probabilities round to 1, and then that of the true class tells them apart.
    rows = rows[np.lexsort((outputs[rows, labels[rows]], -outputs[rows, predicted[rows]]))]
    return rows, {
        "label": [names[index] for index in labels[rows]],
        "predicted": [names[index] for index in predicted[rows]],
        "probability": _as_written(outputs[rows, predicted[rows]]),
    }


def _wrong_labels(codec: Codec, labels: np.ndarray, outputs: np.ndarray) -> _Found:
    names, true, predicted = np.array(codec.output_names), labels > 0, outputs >= 0.5
    sureness = np.where(true != predicted, np.maximum(outputs, 1 - outputs), 0)
    rows, columns = _worst_first(sureness)
    return rows, {
        "label": ["|".join(names[present]) for present in true[rows]],
        "predicted": ["|".join(names[present]) for present in predicted[rows]],
        "output": names[columns].tolist(),
        "probability": _as_written(sureness[rows, columns]),
    }


def _largest_errors(codec: Codec, labels: np.ndarray, outputs: np.ndarray) -> _Found:
    errors, spreads = outputs - labels, labels.std(axis=0, dtype=float)
    most = min(_MOST_ERRORS, math.ceil(_WORST_SHARE * len(labels)))
    # Targets may be in different units, so each is measured in its own spread.
    rows, columns = (each[:most] for each in _worst_first(np.abs(errors) / np.where(spreads > 0, spreads, 1)))
    true, predicted = (codec.labels.in_units(each)[rows, columns] for each in (labels, outputs))
    return rows, {
        "label": _as_written(true),
        "predicted": _as_written(predicted),
        "output": np.array(codec.output_names)[columns].tolist(),
        "error": _as_written(errors[rows, columns]),
    }


def _worst_first(sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows with a size above zero, and the column of each one's largest."""
    largest = sizes.max(axis=1)
    rows = np.argsort(-largest, kind="stable")[: np.count_nonzero(largest > 0)]
    return rows, sizes[rows].argmax(axis=1)


def _as_written(values: np.ndarray) -> list[str]:
    """With no more digits than their type holds: 0.1, and not 0.10000000149."""
    return [str(value) for value in values]
