"""A table → a model's inputs, by the encoding that training fitted."""

import warnings

import numpy as np

from deepswarm_tf.errors import DataError, DataWarning
from deepswarm_tf.problem.columns import Column, TableCode
from deepswarm_tf.problem.crosses import Cross, Side
from deepswarm_tf.sources import headers
from deepswarm_tf.sources.plain_table import PlainTable
from deepswarm_tf.wording import counted, some

_MOST_WARNINGS = 10


def identifiers_of(code: TableCode, table: PlainTable) -> dict[str, list[str]]:
    """The identifier columns that the table has, as they were written."""
    names = code.identifiers or [name for name, why in code.dropped.items() if why == "identifier"]
    return {name: table.as_written(name) for name in filter(None, map(table.match, names))}


def values_of(code: TableCode, column: Column, table: PlainTable) -> np.ndarray:
    return table.values(table.find(column.name), column.kind, code.decimal, column.day_first)


class CrossKeys:
    """A table's keys for the sides of crosses, each made once."""

    def __init__(self, code: TableCode, table: PlainTable, rows: np.ndarray | None = None) -> None:
        self._code, self._table, self._rows = code, table, slice(None) if rows is None else rows
        self._made: dict[Side, np.ndarray] = {}

    def of(self, side: Side) -> np.ndarray:
        if side not in self._made:
            column = next(each for each in self._code.columns if each.name == side[0])
            self._made[side] = column.keys(values_of(self._code, column, self._table)[self._rows], side[1])
        return self._made[side]

    def positions(self, cross: Cross) -> np.ndarray:
        return cross.positions(*map(self.of, cross.sides))


def encode_table(code: TableCode, table: PlainTable, *, warn: bool = False) -> np.ndarray:
    """With `warn`, values unlike those of training are named in a `DataWarning`."""
    if warn and table.file and code.format.header is False:
        _refuse_names_as_data(code, table)
    features, start = np.empty((len(table), code.width), np.float32), 0
    unfamiliar, keys = [], CrossKeys(code, table)
    for column in code.columns:
        name, values = table.find(column.name), values_of(code, column, table)
        if column.raw and np.isnan(values).any():
            raise DataError(f"{table.where(name, int(np.isnan(values).argmax()))} is empty. A signal has no gaps.")
        features[:, start : start + column.width] = column.encode(values)
        start += column.width
        if warn and (rows := column.unfamiliar(values)).any():
            unfamiliar.append((name, column, rows))
    for cross, places in zip(code.crosses, code.cross_places, strict=True):
        features[:, places.start : places.stop] = cross.features[keys.positions(cross)]
    for name, column, rows in unfamiliar[:_MOST_WARNINGS]:
        _warn(_unlike_training(table, name, column, rows))
    if more := [name for name, _, _ in unfamiliar[_MOST_WARNINGS:]]:
        _warn(f"Values unlike those in training are also in {counted(len(more), 'more column')}: {some(more)}.")
    return features


def _warn(message: str) -> None:
    warnings.warn(message, DataWarning, stacklevel=2)


def _unlike_training(table: PlainTable, name: str, column: Column, rows: np.ndarray) -> str:
    what = {"category": "that training never saw", "number": "far outside the training range"}
    return (
        f"Column '{name}' has {counted(int(rows.sum()), 'value')} "
        f"{what.get(column.kind, 'far from the training dates')}, such as '{table.texts(name)[rows.argmax()]}'. "
        "Check them: those rows' predictions are less reliable."
    )


def _refuse_names_as_data(code: TableCode, table: PlainTable) -> None:
    """The training file had no header, so this one's first row was taken for data. It may be names after all."""
    if len(table) < 2:
        return

    def is_foreign(column: Column, row: int) -> bool:
        name = table.find(column.name)
        if column.kind == "category":
            return bool(column.unfamiliar(table.categories(name)[row : row + 1])[0])
        return headers.is_word(table.texts(name)[row])

    if all(is_foreign(column, 0) for column in code.columns) and not any(is_foreign(c, 1) for c in code.columns):
        raise DataError(
            f"{table.title} seems to begin with a header, but the model was trained with data.header set to false. "
            "Remove that line, and give the columns in the order of training."
        )


def numbers_of(table: PlainTable, width: int) -> np.ndarray:
    """A table's columns in their order, for a model that was trained on an array and so knows no names."""
    if len(table.inputs) != width:
        raise DataError(f"{table.title} has {len(table.inputs)} columns. The model was trained on arrays of {width}.")
    return np.column_stack([table.numbers(name) for name in table.inputs])
