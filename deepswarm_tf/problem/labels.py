"""The user's labels ↔ what a model learns and outputs."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from deepswarm_tf.errors import DataError
from deepswarm_tf.sources.examples import FEW_INTEGERS, Kind, Task
from deepswarm_tf.sources.plain_table import is_gap
from deepswarm_tf.sources.rows import large_offset
from deepswarm_tf.wording import some

MOST_CLASSES = 10_000
_ASK_TASK = "Say which with --task classification or --task regression (the setting data.task)."


@dataclass(frozen=True)
class LabelCode:
    task: Task
    form: Literal["vector", "column", "matrix"]  # as the user gave them: (n,), (n, 1) or (n, outputs)
    outputs: int
    classes: list[Any] | None
    targets: tuple[str, ...]
    offset: list[float] | None = None  # taken off targets whose differences float32 would round away
    decision_weights: list[float] | None = None  # belongs to one model, so the run's record holds it

    @classmethod
    def learn(cls, given: np.ndarray, targets: tuple[str, ...], task: Task | None, kind: Kind) -> "LabelCode":
        labels = tidy_labels(given, "training")
        task = task or _infer_task(labels, kind)
        width = 1 if labels.ndim == 1 else labels.shape[1]
        classes: list[Any] | None = None
        if task == "classification" and labels.ndim == 1:
            classes = np.unique(labels).tolist()
            if len(classes) < 2:
                raise DataError(f"Every label is {classes[0]!r}. Classification needs examples of two classes or more.")
            if len(classes) > MOST_CLASSES:
                raise DataError(f"There are {len(classes):,} classes; the limit is {MOST_CLASSES:,}. Is it regression?")
        elif task != "regression":
            classes = list(targets or range(width))
        elif (labels == labels[0]).all():
            raise DataError(f"Every target is {labels[0]}, so there is nothing to learn. Check the labels.")
        form: Any = "matrix" if labels.ndim == 2 else "column" if given.ndim == 2 else "vector"
        is_amount = task == "regression" and labels.dtype.kind in "iuf"
        offset = large_offset(labels.reshape(len(labels), -1)) if is_amount else None
        return cls(task, form, len(classes) if classes else width, classes, targets, offset)

    def encode(self, given: np.ndarray, role: str) -> np.ndarray:
        labels = tidy_labels(given, role)
        if self.task == "classification" and labels.ndim == 1:
            return self._class_indices(labels, role)
        matrix = labels.reshape(len(labels), -1)
        if matrix.shape[1] != self.outputs:
            raise DataError(f"The {role} labels have {matrix.shape[1]} columns, not {self.outputs} as in training.")
        if matrix.dtype.kind == "U":
            raise DataError(f"The {role} labels hold text, such as '{matrix[0, 0]}', but {self.task} needs numbers.")
        if self.task != "regression" and not _is_binary(matrix):
            raise DataError(f"For {self.task}, each column of the {role} labels should hold only 0 and 1.")
        if self.task != "classification":
            if np.abs(matrix).max() > np.finfo(np.float32).max:
                raise DataError(f"The {role} targets are too large for float32. Give them in a larger unit.")
            return (matrix if self.offset is None else matrix - np.array(self.offset)).astype(np.float32)
        if (matrix.sum(axis=1) != 1).any():
            raise DataError(f"Not every row of the {role} labels has exactly one 1. For that, use --task multilabel.")
        return matrix.argmax(axis=1).astype(np.int32)

    def _class_indices(self, labels: np.ndarray, role: str) -> np.ndarray:
        # By text too, since a file whose labels happen to be all digits is read as numbers.
        index = {key: position for position, name in enumerate(self.classes or ()) for key in (str(name), name)}
        found, inverse = np.unique(labels, return_inverse=True)
        positions = [index.get(label, index.get(str(label), -1)) for label in found.tolist()]
        if unknown := [repr(label) for label, position in zip(found.tolist(), positions, strict=True) if position < 0]:
            raise DataError(
                f"The {role} data has classes that the training data lacks: {some(unknown)}. The training classes "
                f"are {some(map(repr, self.classes or ()))}. Correct the labels, or add training examples."
            )
        return np.array(positions, np.int32)[inverse]

    def in_units(self, outputs: np.ndarray) -> np.ndarray:
        """Probabilities as they are, and a regression's values with their offset."""
        return outputs if self.offset is None else outputs + np.array(self.offset)

    def choose(self, outputs: np.ndarray) -> np.ndarray:
        """The class index of each row of probabilities."""
        return choose_classes(outputs, self.decision_weights)

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        outputs = np.asarray(outputs).reshape(len(outputs), self.outputs)
        if self.task == "regression":
            labels = self.in_units(outputs)
        elif self.task == "multilabel":
            labels = (outputs >= 0.5).astype(int)
        elif self.form == "matrix":
            labels = (self.choose(outputs)[:, None] == np.arange(self.outputs)).astype(int)
        else:
            labels = np.array(self.classes)[self.choose(outputs)][:, None]
        return labels[:, 0] if self.form == "vector" else labels


def choose_classes(probabilities: np.ndarray, weights: list[float] | None) -> np.ndarray:
    return (probabilities if weights is None else probabilities * np.array(weights, np.float32)).argmax(axis=1)


def tidy_labels(labels: np.ndarray, role: str) -> np.ndarray:
    """Numbers or text, with no gaps, as (n,) or as (n, 2 or more)."""
    if labels.ndim > 2:
        raise DataError(f"The {role} labels have shape {labels.shape}. Give one label, or one row, for each example.")
    if labels.dtype.kind == "T":
        labels = labels.astype(object)
    missing = np.zeros(labels.shape, bool)
    if labels.dtype == object:
        values = labels.reshape(-1).tolist()
        if any(isinstance(value, list | tuple | set | np.ndarray) for value in values):
            raise DataError(f"The {role} labels are lists. Give several labels an example as columns of 0 and 1.")
        missing, labels = np.reshape(list(map(is_gap, values)), labels.shape), np.array(values).reshape(labels.shape)
    if labels.dtype.kind == "f":
        missing = ~np.isfinite(labels)
    elif labels.dtype.kind == "S":
        labels = np.strings.decode(labels, "utf-8")
    elif labels.dtype.kind not in "biu":
        labels = labels.astype(str)
    if missing.any():
        rows = np.unique(np.nonzero(missing)[0])
        raise DataError(f"The {role} labels are missing or infinite at index {some(rows)}. Remove those examples.")
    return labels[:, 0] if labels.shape[1:] == (1,) else labels


def _is_binary(labels: np.ndarray) -> bool:
    return bool(((labels == 0) | (labels == 1)).all())


def _infer_task(labels: np.ndarray, kind: Kind) -> Task:
    if labels.ndim == 2:
        if labels.dtype.kind == "U":
            raise DataError("Several label columns should hold numbers, or 0 and 1. Predict one text column at a time.")
        if _is_binary(labels):
            return "classification" if (labels.sum(axis=1) == 1).all() else "multilabel"
        return "regression"
    values = np.unique(labels)
    count, each = len(values), len(labels) / len(values)
    if labels.dtype.kind in "Ub":
        if count > FEW_INTEGERS and each < 2:
            raise DataError(
                f"The labels are text, and most occur once: {some(values, 3)}. Check that this is the right target; "
                "if these are classes, say --task classification."
            )
        return "classification"
    if count <= 2:
        return "classification"
    if (values != np.round(values)).any():
        if count > 5 or each < 5:
            return "regression"
        raise DataError(f"The labels take only the values {some(values)}: classes or amounts? {_ASK_TASK}")
    numbered = values[0] in (0, 1) and int(values[-1]) - int(values[0]) == count - 1 and each >= 5
    if (count <= FEW_INTEGERS and each >= 2) or (numbered and kind != "flat"):
        return "classification"
    if count > FEW_INTEGERS and not numbered and (count > 100 or each < 4):
        return "regression"
    raise DataError(
        f"The labels are {count} different whole numbers from {values[0]:g} to {values[-1]:g}: classes or amounts? "
        + _ASK_TASK
    )
