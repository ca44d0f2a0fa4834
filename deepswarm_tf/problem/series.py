"""How a long table, with a row for each step, becomes signals."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from deepswarm_tf.errors import DataError
from deepswarm_tf.sources.formats import DecimalMark, FileFormat
from deepswarm_tf.sources.plain_table import PlainCells, PlainTable
from deepswarm_tf.sources.signals import Signals
from deepswarm_tf.wording import some


@dataclass(frozen=True)
class SeriesCode:
    keys: tuple[str, ...]  # the columns that say which series a row is in
    step: str | None  # None: the rows are in order
    channels: tuple[str, ...] = ()
    window: int | None = None  # None: a whole series is one example
    subject: str | None = None  # an identifier that was found to group the series
    header: tuple[str, ...] = ()  # every input column, in the order of training
    decimal: DecimalMark | None = None
    day_first: bool | None = None
    format: FileFormat = field(default_factory=FileFormat)

    def describe(self) -> list[str]:
        order = f"in the order of '{self.step}'" if self.step else "in the order of the rows (or name data.step)"
        series = f"'{'/'.join(self.keys)}'" if self.keys else "the table"
        what = f"Windows of {self.window:,} rows are cut from" if self.window else "One signal is made of"
        return [f"{what} {'each ' * bool(self.keys)}{series}, {order}", f"Channels: {some(self.channels, 12)}"]


def numbered(*columns: np.ndarray) -> np.ndarray:
    """A number for each different combination of values, in order of first appearance."""
    from deepswarm_tf.sources.cells import Cells

    return _numbered_by(Cells, *columns)


def _numbered_by(cells: type[PlainCells], *columns: np.ndarray) -> np.ndarray:
    numbers = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        codes, values = cells.factorise(column)
        numbers = cells.factorise(numbers * len(values) + codes)[0]
    return numbers


class Recordings:
    """A table's series in order of first appearance, each with its rows in the order of time.

    `apart` is one more key, with a value for each row.
    """

    def __init__(self, table: PlainTable, code: SeriesCode, apart: np.ndarray | None = None) -> None:
        self.table, self._code = table, code
        # A table that is cut into windows may be just one recording.
        self.keys = [table.find(key) for key in code.keys if not code.window or table.match(key)]
        texts = [table.texts(key) for key in self.keys]
        for key, names in zip(self.keys, texts, strict=True):
            self._refuse_gaps(key, names == "")
        numbers = _numbered_by(table.cells_type, np.zeros(len(table), int) if apart is None else apart, *texts)
        self.step = code.step and table.find(code.step)
        steps = self._steps(self.step) if self.step else np.arange(len(table))
        self.rows = np.lexsort((steps, numbers))  # positions in the table
        self.series = numbers[self.rows]  # the number of each one's series
        self.bounds = np.append(0, np.bincount(numbers).cumsum())
        self.names = np.array(["/".join(names[row] for names in texts) for row in self.rows[self.bounds[:-1]]])
        self.goes_on = np.diff(self.series) == 0
        self.ties = self.goes_on & (np.diff(steps[self.rows]) == 0)
        self._refuse_disorder()

    def __len__(self) -> int:
        return len(self.names)

    def _steps(self, name: str) -> np.ndarray:
        table, code = self.table, self._code
        is_date = table.cells(name).written_kind == "date"
        steps = table.days(name, code.day_first) if is_date else table.numbers(name, code.decimal)
        self._refuse_gaps(name, np.isnan(steps))
        return steps

    def _refuse_gaps(self, name: str, gaps: np.ndarray) -> None:
        if gaps.any():
            where = self.table.where(name, int(gaps.argmax()))
            raise DataError(f"{where} has no value, so the row has no place in a series. Fill it in, or remove it.")

    def _refuse_disorder(self) -> None:
        """A coarse clock repeats its readings. That is harmless only while the rows are in order."""
        moved = self.series[1:][self.goes_on & (np.diff(self.rows) < 0)]
        if self.step and (doubtful := self.ties & np.isin(self.series[1:], moved)).any():
            row = int(self.rows[doubtful.argmax() + 1])
            raise DataError(
                f"{self.table.where(self.step, row)}: '{self.table.texts(self.step)[row]}' occurs more than once in "
                "one series. Give --series for every column that it takes to tell the series apart, name another "
                "column in data.step, or remove the repeated rows."
            )

    def changes(self, values: np.ndarray) -> np.ndarray:
        """For each row but the first, whether its value differs from the one before it in the same series."""
        return self.goes_on & (np.diff(_numbered_by(self.table.cells_type, values)[self.rows]) != 0)

    @cached_property
    def values(self) -> np.ndarray:
        """(rows, channels), with NaN for a gap."""
        table, code = self.table, self._code
        return np.column_stack([table.numbers(table.find(name), code.decimal)[self.rows] for name in code.channels])

    def signals(self, chosen: np.ndarray | None = None) -> Signals:
        chosen = np.arange(len(self)) if chosen is None else chosen
        spans = list(pairwise(self.bounds))
        return Signals([self.values[slice(*spans[each])] for each in chosen], self.names[chosen].tolist())
