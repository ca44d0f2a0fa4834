"""Inputs that give the labels away. A model learns nothing else from them, and its scores mean nothing."""

from typing import TYPE_CHECKING

import numpy as np

from deepswarm_tf.errors import DataError
from deepswarm_tf.sources.rows import Rows

if TYPE_CHECKING:
    from deepswarm_tf.sources.cells import Table

_PROBED_ROWS = 20
_FEWEST_ROWS = 20  # outside the commonest label; in fewer, a column could match by chance
_FEWEST_EACH = 5  # values that seldom recur pair off with any others


def _same_numbers(values: np.ndarray, labels: np.ndarray, span: np.ndarray | float) -> np.ndarray:
    """Equal but for float32's rounding. Under a large offset that hides real differences, so their span caps it."""
    return np.abs(values - labels) <= np.minimum(1e-6 * np.abs(labels), 1e-3 * span)


def refuse_labels_among(features: Rows, labels: np.ndarray) -> None:
    if labels.ndim > 1 or labels.dtype.kind == "U" or features.shape == (1,):
        return
    numbers = labels.astype(np.float64)[:, None]
    suspects, span = np.arange(features.shape[0]), np.ptp(numbers)
    start = 0
    for chunk in features.exact_chunks():
        suspects = suspects[_same_numbers(chunk[:, suspects], numbers[start : start + len(chunk)], span).all(axis=0)]
        start += len(chunk)
        if not len(suspects):
            return
    if rules_out_chance(_numbered(labels)):
        raise DataError(
            f"Column {suspects[0]} of the training examples is the same as the labels, so a model would only copy it. "
            f"Remove it from all examples, with numpy.delete(x, {suspects[0]}, axis=1)."
        )


class Classes:
    """The labels, ready to be compared with each of many columns."""

    def __init__(self, labels: np.ndarray) -> None:
        self.numbers = _numbered(labels)
        self._matrix = labels.reshape(len(labels), -1)
        self._span = np.ptp(self._matrix.astype(np.float64), axis=0) if labels.dtype.kind in "biuf" else None
        self._first_alike = np.unique(self.numbers, return_index=True)[1][self.numbers]
        recurs = len(labels) >= _FEWEST_EACH * (self.numbers.max() + 1)
        self._could_be_recoded = recurs and rules_out_chance(self.numbers)

    def taken_from(self, table: "Table", name: str) -> bool:
        """Whether the labels, or one target of several, were taken from this column."""
        cells = table.cells(name)

        def matches(rows: int) -> bool:
            given = self._matrix[:rows]
            if cells.kind == "number" and self._span is not None:
                same = _same_numbers(table.numbers(name)[:rows, None], given.astype(np.float64), self._span)
            else:
                same = given.astype(str) == np.asarray(cells.series.array[:rows], str)[:, None]
            return bool(same.all(axis=0).any())

        return matches(_PROBED_ROWS) and matches(len(self._matrix))

    def recoded_as(self, values: np.ndarray) -> bool:
        """Whether each value always has the same label and each label the same value, as yes and no have 1 and 0."""
        if not self._could_be_recoded:
            return False
        alike = values[self._first_alike]
        if ((values != alike) & (values == values)).any():  # NaN differs from itself
            return False
        return bool((_numbered(values) == self.numbers).all())


def _numbered(values: np.ndarray) -> np.ndarray:
    """A number for each different value or row, in order of first appearance."""
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True, axis=0 if values.ndim > 1 else None)
    return np.argsort(np.argsort(first))[inverse]


def rules_out_chance(classes: np.ndarray) -> bool:
    return bool(len(classes) - np.bincount(classes).max() >= _FEWEST_ROWS)
