"""A table that pandas holds, for training: its declared types, its speed on long columns, and digests of its rows."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from deepswarm_tf.errors import DataError
from deepswarm_tf.sources import dates
from deepswarm_tf.sources.formats import DecimalMark
from deepswarm_tf.sources.frames import is_categorical
from deepswarm_tf.sources.plain_table import PlainCells, PlainTable

_LONG_COLUMN = 5000  # from about here it pays to hash each different text only once


def hash_rows(columns: list[np.ndarray]) -> np.ndarray:
    """What pandas.util.hash_pandas_object gives for a frame of these columns, without the cost of building one."""
    digests, factor = np.full(len(columns[0]), 0x345678, np.uint64), 1000003
    for position, column in enumerate(columns):
        digests ^= pd.util.hash_array(column, categorize=len(column) > _LONG_COLUMN)
        digests *= np.uint64(factor)
        factor += 82520 + 2 * (len(columns) - position)
    return digests + np.uint64(97531)


class Cells(PlainCells):
    @staticmethod
    def factorise(values: Any) -> tuple[np.ndarray, Any]:
        return pd.factorize(values, use_na_sentinel=False)

    @property
    def is_categorical(self) -> bool:
        return is_categorical(self.series)

    @property
    def objects(self) -> np.ndarray:
        values = self.series.values
        return values if isinstance(values, np.ndarray) else np.asarray(values.astype(object))

    @property
    def first(self) -> Any:
        return self.series.values[0]

    def at(self, rows: np.ndarray | slice) -> list[Any]:
        return self.series.iloc[rows].tolist()

    def typed_values(self) -> np.ndarray:
        series = self.series
        if series.dtype.kind == "M":
            moments = pd.DatetimeIndex(pd.to_datetime(series, utc=True)).tz_localize(None)
            return dates.days(moments.as_unit("us").to_numpy())
        if series.dtype.kind == "m":
            return series.dt.total_seconds().to_numpy(np.float64, na_value=np.nan)
        is_numpy = isinstance(series.dtype, np.dtype)  # pandas's own conversion is slow in a wide table
        return np.asarray(series.values if is_numpy else series.astype(np.float64), np.float64)


@dataclass(eq=False)
class Table(PlainTable):
    unfiltered: "Table | None" = None  # with the rows that have no target, if there are any
    cells_type = Cells
    _hashes: dict[tuple[str, ...], np.ndarray] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.frame = (self.frame if self.delimiter else self.frame.infer_objects()).set_axis(self.names, axis=1)

    def _columns(self) -> Iterable[tuple[str, Any]]:
        return self.frame.items()

    def _deciding(self, mark: DecimalMark | None) -> DecimalMark | None:
        return mark if mark and mark != self.shown_mark else None

    def hashes(self) -> np.ndarray:
        """A digest of each row's inputs, whatever the order of the columns, their notation and their declared types.

        Run folders hold a fingerprint of these, so they must stay the same from release to release.
        """
        if self.hidden not in self._hashes:
            self._hashes[self.hidden] = hash_rows([self._written_values(name) for name in sorted(self.inputs)])
        return self._hashes[self.hidden]

    def _written_values(self, name: str) -> np.ndarray:
        cells = self.cells(name)
        if cells.kind != cells.written_kind:
            with suppress(DataError):  # categories need not all be readable as numbers or dates
                return self.values(name, cells.written_kind)
        return self.values(name, cells.kind)

    @cached_property
    def different_rows(self) -> np.ndarray:
        """The rows without their copies, which would repeat an identifier. Many copies of each mean categories."""
        different = np.sort(np.unique(self.hashes(), return_index=True)[1])
        return different if len(different) >= len(self) / 3 else np.arange(len(self))
