"""Rows to predict for → a table, without pandas."""

import os
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

from deepswarm_tf.errors import DataError
from deepswarm_tf.sources.arrays import as_array
from deepswarm_tf.sources.csvfile import Grid, Reading, name_key, parse_csv
from deepswarm_tf.sources.formats import FileFormat
from deepswarm_tf.sources.frames import is_frame, is_records, is_series, named_columns
from deepswarm_tf.sources.plain_table import PlainTable
from deepswarm_tf.sources.suffixes import PACKED, TEXT
from deepswarm_tf.sources.textfile import text_of
from deepswarm_tf.wording import counted, dimensions, some

TableReader = Callable[[Any, Reading, Sequence[str] | None], PlainTable]
_NUMBER_TYPES = (int, float, np.integer, np.floating)


def table_to_predict(
    read: TableReader,
    given: Any,
    names: Sequence[str] = (),
    form: FileFormat | None = None,
    header: Sequence[str] | None = None,
) -> PlainTable:
    """A row for each input, also for one whose cells are all empty. `names` are the columns that are needed."""
    if is_series(given):
        given = dict(given.items()) if _is_a_row(given, names) else np.asarray(given)
    return read(given, Reading("prediction", names, form or FileFormat()), header)


def _is_a_row(series: Any, names: Sequence[str]) -> bool:
    """Otherwise it is the one column of a table, or values in the order of training."""
    if all(isinstance(key, str) for key in series.index):
        return len(names) > 1 or name_key(names[0]) in map(name_key, series.index)
    return len(names) > 1 and set(names) <= set(map(str, series.index)) and series.index.is_unique


def as_plain_table(given: Any, reading: Reading, header: Sequence[str] | None) -> PlainTable:
    """`reading` is for a file. `header` names the columns of an array."""
    if isinstance(given, os.PathLike):
        path = Path(given)
        if path.suffix.lower() not in (*TEXT, *PACKED, ".zip"):
            raise DataError(f"Cannot read {path.name} here. Save the table as CSV, or give its rows as dictionaries.")
        grid, delimiter, notes = parse_csv(path, text_of(path, reading), reading)
        return PlainTable(grid, str(path), delimiter, notes=notes, format=reading.format)
    columns: Mapping[Any, Any]
    if is_records(given):
        names = dict.fromkeys(name for row in given for name in row)
        columns = {name: [row.get(name) for row in given] for name in names}
    elif is_frame(given):
        columns = named_columns(given)
    else:
        matrix = as_matrix(as_array(given, "inputs"), header)
        columns = dict(zip(header or range(matrix.shape[1]), matrix.T, strict=True))
    typed = [_typed(values) for values in columns.values()]
    if len(lengths := set(map(len, typed))) > 1:
        raise DataError(f"The columns do not form a table: they have {some(sorted(lengths))} values.")
    return PlainTable(Grid(list(columns), np.arange(max(lengths, default=0)), typed))


def as_matrix(given: np.ndarray, header: Sequence[str] | None) -> np.ndarray:
    """(rows, columns), from that, one row or one column."""
    if header and given.shape == (len(header),) and len(header) > 1:
        given = given[None]
    if given.ndim > 2 or (header and given.size != len(given) * len(header)):
        raise DataError(
            f"The examples have shape {dimensions(given.shape[1:]) or 1}, but the training table has the "
            f"{counted(len(header or ()), 'column')} {some(header or ())}. Give those."
        )
    return given if given.ndim == 2 else given[:, None]


def _typed(values: Any) -> np.ndarray:
    """Numbers, truth values or durations if a column holds only those, as pandas infers. Otherwise objects."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biufmM":
        return values.astype("datetime64[us]") if values.dtype.kind == "M" else values
    values = values.tolist() if isinstance(values, np.ndarray) else list(values)
    types = set(map(type, values))
    known = types - {type(None)}
    if types <= {bool, np.bool_}:
        return np.array(values, bool)
    if known and all(issubclass(each, timedelta | np.timedelta64) for each in known):
        return np.array(values, "timedelta64[us]")
    if known and all(issubclass(each, _NUMBER_TYPES) and each is not bool for each in known):
        return np.array(values, None if known == types else float)
    return np.fromiter(values, object, len(values))
