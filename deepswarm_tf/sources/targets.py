"""A table's target columns as labels, in the form that the user gave them."""

import re

import numpy as np
import pandas as pd

from deepswarm_tf.errors import DataError
from deepswarm_tf.sources import notation
from deepswarm_tf.sources.cells import Table
from deepswarm_tf.sources.examples import FEW_INTEGERS, Task

_CODE = re.compile(r"0\d+|\d{16,}")  # digits that would not survive being read as a number
_TRAILING_ZERO = re.compile(r"\d+\.\d*[1-9]0+")
_MANY_VALUES, _ROWS_FOR_EACH = 100, 4  # as for labels that come as numbers


def unlabelled(table: Table, name: str) -> np.ndarray:
    cells = table.cells(name)
    if cells.written_kind == "number":
        return np.isnan(table.numbers(name)) if cells.is_typed else ~cells.spread(cells.present)
    words = {text for text in cells.texts if text.casefold() not in notation.GAPS}
    if not table.file or all(re.fullmatch("[A-Z]{2}", word) for word in words):
        return table.texts(name) == ""  # a DataFrame marks its own gaps, and NA among EU and AS is a code
    return cells.spread(np.array([text not in words for text in cells.texts]))


def labels_of(table: Table, task: Task | None, known: np.ndarray | None) -> np.ndarray:
    """`known` are the training labels, which settle whether those of another table are text."""
    if len(table.targets) > 1:
        return np.column_stack([_truths_or_numbers(table, name) for name in table.targets])
    name = table.targets[0]
    cells = table.cells(name)
    if cells.series.dtype.kind == "b" or (not table.file and cells.series.dtype.kind in "iuf"):
        return np.array(cells.series.tolist())
    if not table.file and (cells.written_kind == "category" or (cells.is_categorical and task != "regression")):
        return np.array(cells.series.tolist())
    if task != "regression" and (cells.written_kind != "number" or _are_names(table, name, task, known)):
        return _one_spelling(table.texts(name)) if table.file else table.texts(name).astype(str)
    values = table.numbers(name)
    return values.astype(np.int64) if (values == values.round()).all() and np.abs(values).max() < 2**53 else values


def _are_names(table: Table, name: str, task: Task | None, known: np.ndarray | None) -> bool:
    """Whether labels that could be read as numbers are the names of classes."""
    cells = table.cells(name)
    if known is not None:
        return known.dtype.kind == "U" or isinstance(known.flat[0], str)
    if cells.is_typed:
        return False
    texts = cells.texts
    whole = all(map(str.isdecimal, texts))
    if whole and any(map(_CODE.fullmatch, texts)):
        return True
    recur = len(table) >= _ROWS_FOR_EACH * len(texts) and (whole or len(texts) <= _MANY_VALUES)
    if task != "classification" and len(texts) > FEW_INTEGERS and not recur:
        return False  # prices, say, in a frame that was read as text
    if table.delimiter is None:
        return pd.api.types.infer_dtype(cells.series) == "string"
    padded = {text.rstrip("0") for text in texts if _TRAILING_ZERO.fullmatch(text)}
    return bool(padded) and (task == "classification" or len(texts) == 2 or not padded.isdisjoint(texts))


def _spelling(text: str) -> str:
    """Labels of one or two letters stay apart: 'a' is not 'A'."""
    return notation.spelling_key(text) if len(text) > 2 else text


def _one_spelling(texts: np.ndarray) -> np.ndarray:
    """Each word takes its commonest spelling."""
    spellings: dict[str, str] = {}
    chosen = {text: spellings.setdefault(_spelling(text), text) for text in pd.Series(texts).value_counts().index}
    return np.array([chosen[text] for text in texts])


def spelt_as(labels: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Validation or test labels, with each that training lacks in the spelling that training has for it."""
    classes = set(known.reshape(-1).tolist())
    if not all(isinstance(name, str) for name in classes):
        return labels
    spellings: dict[str, list[str]] = {}
    for name in classes:
        spellings.setdefault(notation.spelling_key(name), []).append(name)
    chosen = {}
    for label in set(labels.reshape(-1).tolist()) - classes:
        found = spellings.get(notation.spelling_key(label), []) if isinstance(label, str) else []
        if len(found) == 1 and len(label + found[0]) > 2:
            chosen[label] = found[0]
    if not chosen:
        return labels
    return np.array([chosen.get(label, label) for label in labels.reshape(-1).tolist()], object).reshape(labels.shape)


def _truths_or_numbers(table: Table, name: str) -> np.ndarray:
    cells = table.cells(name)
    if cells.written_kind == "category" and all(text.casefold() in notation.TRUTH for text in cells.texts):
        return cells.spread(np.array([notation.TRUTH[text.casefold()] for text in cells.texts]))
    if cells.written_kind != "number":
        raise DataError(f"With several targets each should hold numbers, or yes and no, but '{name}' holds other text.")
    return table.numbers(name)
