"""A table whose columns can be read as numbers, dates or text, whether they came typed or from a file.

It needs only NumPy, so an export's predict.py reads cells by the same code as training.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from deepswarm_tf.errors import DataError, suggest
from deepswarm_tf.sources import dates, notation
from deepswarm_tf.sources.csvfile import clean, name_key
from deepswarm_tf.sources.formats import ColumnKind, DecimalMark, FileFormat
from deepswarm_tf.sources.headers import no_header

_MARKS: tuple[DecimalMark, ...] = ("point", "comma")
# A column in which this share of cells are numbers, or dates, is a column of those with mistakes in it.
_MOSTLY = 0.9
_PROBED_VALUES = 300


def is_gap(value: Any) -> bool:
    """Whether Python, NumPy or pandas marks this cell as empty."""
    return not isinstance(value, str) and str(value) in ("None", "nan", "NaN", "<NA>", "NaT")


def _text(value: Any) -> str:
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, float | np.floating) and value.is_integer():
        return str(int(value))
    return "" if is_gap(value) else str(value)


@dataclass(eq=False)
class PlainCells:
    """One column. Each different value is parsed once."""

    name: str
    series: Any  # an array; in `Cells`, a pandas Series

    @staticmethod
    def factorise(values: Any) -> tuple[np.ndarray, Any]:
        """A number for each value, and the different values in order of first appearance."""
        numbers: dict[Any, int] = {}
        codes = [numbers.setdefault(value, len(numbers)) for value in values.tolist()]
        return np.array(codes), np.fromiter(numbers, object, len(numbers))

    @property
    def is_typed(self) -> bool:
        return self.series.dtype.kind in "iufmM"

    @property
    def is_categorical(self) -> bool:
        return False

    @property
    def objects(self) -> np.ndarray:
        return self.series

    @property
    def first(self) -> Any:
        return self.series[0]

    def at(self, rows: np.ndarray | slice) -> list[Any]:
        return self.series[rows].tolist()

    def typed_values(self) -> np.ndarray:
        """float64: numbers as they are, durations in seconds and dates in days."""
        if self.series.dtype.kind == "M":
            return dates.days(self.series)
        return self.series / np.timedelta64(1, "s") if self.series.dtype.kind == "m" else self.series.astype(np.float64)

    @cached_property
    def plain(self) -> notation.PlainNumbers | None:
        could_be = self.series.dtype.kind == "O" and notation.could_be_plain(self.first)
        return notation.plain_numbers(self.objects) if could_be else None

    @cached_property
    def _factorised(self) -> tuple[np.ndarray, list[str]]:
        try:
            codes, values = self.factorise(self.series if self.is_typed else self.objects)
        except TypeError:
            raise DataError(f"Column '{self.name}' holds lists. Give each value its own column.") from None
        return codes, [_text(value) for value in values.tolist()]

    @property
    def texts(self) -> list[str]:
        return self._factorised[1]

    def spread(self, values: Any) -> np.ndarray:
        """From a value for each text to one for each row."""
        return np.asarray(values, object if isinstance(values, list) else None)[self._factorised[0]]

    @cached_property
    def present(self) -> np.ndarray:
        return np.array([text.casefold() not in notation.GAPS_AMONG_NUMBERS for text in self.texts])

    @cached_property
    def readings(self) -> dict[DecimalMark, np.ndarray]:
        return {mark: np.array([notation.number(text, mark) for text in self.texts]) for mark in _MARKS}

    @cached_property
    def kind(self) -> ColumnKind:
        if self.is_categorical or (self.written_kind == "number" and self.is_code):
            return "category"
        return self.written_kind

    @cached_property
    def is_code(self) -> bool:
        if self.is_typed:
            return False
        return self.plain.zero_led if self.plain else notation.has_leading_zero("\n".join(self.texts))

    @cached_property
    def written_kind(self) -> ColumnKind:
        """What the cells look like, whatever the declared type and any leading zeros."""
        if self.is_typed or self.plain:
            return "date" if self.series.dtype.kind == "M" else "number"
        rows = np.bincount(self._factorised[0]) * self.present
        probed = np.flatnonzero(rows)
        probed = probed[:: max(1, len(probed) // _PROBED_VALUES)]
        tests = {
            "number": lambda text: not all(np.isnan(notation.number(text, mark)) for mark in _MARKS),
            "date": dates.looks_like_date,
        }
        for kind, test in tests.items():
            fits = np.array([test(self.texts[position]) for position in probed], bool)
            # Few values with a word among them, such as 0, 1, 2 and "3+", are categories.
            if fits.any() and (
                fits.all() or (fits.sum() > 8 and rows[probed][fits].sum() >= _MOSTLY * rows[probed].sum())
            ):
                return kind  # type: ignore[return-value]
        return "category"

    @cached_property
    def shown_marks(self) -> set[DecimalMark]:
        """Decimal marks that some cell can only be read with."""
        if self.is_typed or self.written_kind != "number":
            return set()
        if self.plain:
            return {"point"} if self.plain.shows_point else set()
        point, comma = (np.isnan(self.readings[mark]) for mark in _MARKS)
        return {mark for mark, only in zip(_MARKS, (comma & ~point, point & ~comma), strict=True) if only.any()}


@dataclass(eq=False)
class PlainTable:
    """`decimal` and `day_first` are the user's settings. `file` is set when the frame's index is line numbers."""

    frame: Any  # a `Grid`; in `Table`, a DataFrame
    file: str | None = None
    delimiter: str | None = None
    decimal: DecimalMark | None = None
    day_first: bool | None = None
    hidden: tuple[str, ...] = ()  # the target, group, weight and ignored columns
    like: Self | None = None  # the training table, whose notation settles what this one leaves open
    notes: list[str] = field(default_factory=list)
    targets: tuple[str, ...] = ()
    format: FileFormat = field(default_factory=FileFormat)
    origin: str | None = None  # a file that has types and no lines, such as Parquet
    cells_type: ClassVar[type[PlainCells]] = PlainCells
    _cells: dict[str, PlainCells] = field(default_factory=dict, init=False)
    _values: dict[tuple[Any, ...], np.ndarray] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        names = [clean(str(name)) or f"Unnamed: {position}" for position, name in enumerate(self.frame.columns)]
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise DataError(f"{self.title} has more than one column named '{repeated[0]}'. Rename or remove one.")
        if not names or not len(self):
            raise DataError(f"{self.title} is empty.")
        self.names = names
        self._names = {name_key(name): name for name in names} | {name: name for name in names}

    def __len__(self) -> int:
        return len(self.frame.index)

    @property
    def title(self) -> str:
        return self.file or self.origin or "The table"

    @property
    def inputs(self) -> list[str]:
        hidden = set(self.hidden)
        return [name for name in self.names if name not in hidden]

    @property
    def has_one_input(self) -> bool:
        return len(self.names) - len(set(self.hidden)) == 1

    @property
    def layouts(self) -> tuple[tuple[str, ...], ...]:
        """The columns that a file like this one may have: all, all but the targets, or only the inputs."""
        return tuple(self.names), tuple(name for name in self.names if name not in self.targets), tuple(self.inputs)

    @property
    def saved_format(self) -> FileFormat:
        """What it takes to read a later file like this one."""
        return replace(self.format, layouts=self.layouts if self.format.header is False else ())

    def without_empty_rows(self) -> Self:
        """For a file that was read to predict for, where such rows are kept."""
        if not self.delimiter:
            return self
        filled = np.any([self.cells(name).objects != "" for name in self.names], axis=0)
        return self if filled.all() else replace(self, frame=self.frame[filled])

    def match(self, name: str) -> str | None:
        return self._names.get(name) or self._names.get(name_key(name))

    def find(self, name: str) -> str:
        if found := self.match(name):
            return found
        self._require_header()
        raise DataError(f"{self.title} has no column '{name}'. {suggest(name, self.names[:60])}")

    def _require_header(self) -> None:
        names = self.names
        numeric = sum(not np.isnan(notation.number(name, "point")) for name in names)
        numbered = names in (list(map(str, range(start, start + len(names)))) for start in (0, 1))
        if self.file and self.format.header is None and 2 * numeric >= len(names) and not numbered:
            raise no_header(self.title)

    def cells(self, name: str) -> PlainCells:
        if not self._cells:
            self._cells = {each: self.cells_type(each, series) for each, series in self._columns()}
        return self._cells[name]

    def _columns(self) -> Iterable[tuple[str, Any]]:
        return zip(self.names, self.frame.arrays, strict=True)

    def where(self, name: str, position: int) -> str:
        return f"{self.title}, {'line' if self.file else 'row'} {self.frame.index[position]}, column '{name}'"

    def texts(self, name: str) -> np.ndarray:
        return self.cells(name).spread(self.cells(name).texts)

    def as_written(self, name: str) -> list[str]:
        return [value if isinstance(value, str) else _text(value) for value in self.cells(name).series.tolist()]

    def categories(self, name: str) -> np.ndarray:
        """Text in one spelling: lower case, with '' for a gap and 'true' or 'false' for a truth value."""
        cells = self.cells(name)
        spellings = dict.fromkeys(notation.GAPS, "") | {"yes": "true", "no": "false"}
        return cells.spread([spellings.get(text, text) for text in map(notation.spelling_key, cells.texts)])

    def numbers(self, name: str, usual: DecimalMark | None = None) -> np.ndarray:
        """float64, with NaN for a gap. `usual` settles a decimal mark that this table leaves open."""
        return self.values(name, "number", usual)

    def is_whole(self, name: str) -> bool:
        """Whether the column holds numbers, none of them with a fraction."""
        return self.cells(name).kind == "number" and not ((values := self.numbers(name)) > np.floor(values)).any()

    def _numbers(self, name: str, usual: DecimalMark | None) -> np.ndarray:
        cells = self.cells(name)
        if cells.series.dtype.kind in "biufm":
            values = cells.typed_values()
        elif cells.plain and self._reads_as_plain(cells.plain, usual):
            values = cells.plain.values
        elif clock := notation.doubtful_clock(cells.texts):
            raise DataError(
                f"{self.where(name, int((self.texts(name) == clock).argmax()))}: '{clock}' could be minutes and "
                "seconds or hours and minutes, as other cells have all three. Write every time as 0:59:30."
            )
        else:
            values = self._checked(name, cells.readings[self._mark(name, usual)], "a number")
        return np.where(np.isfinite(values), values + 0.0, np.nan)

    def _reads_as_plain(self, plain: notation.PlainNumbers, usual: DecimalMark | None) -> bool:
        if not plain.has_point or (plain.shows_point and not self.decimal):
            return True
        mark = self.shown_mark or usual or (self.like.shown_mark if self.like else None)
        return mark == "point" if mark else self.delimiter != ";"

    @cached_property
    def shown_mark(self) -> DecimalMark | None:
        shown = set().union(*(self.cells(name).shown_marks for name in self.names))
        return self.decimal or (shown.pop() if len(shown) == 1 else None)

    def _mark(self, name: str, usual: DecimalMark | None) -> DecimalMark:
        cells = self.cells(name)
        point, comma = (cells.readings[mark] for mark in _MARKS)
        if self.decimal or len(cells.shown_marks) == 1:
            return self.decimal or next(iter(cells.shown_marks))
        if cells.shown_marks:  # both, so the cells with the rarer one are reported
            return "point" if np.isnan(point).sum() <= np.isnan(comma).sum() else "comma"
        doubtful = np.flatnonzero(np.abs(point - comma) > 0)
        if not len(doubtful):
            return "point"
        if mark := self.shown_mark or usual or (self.like.shown_mark if self.like else None):
            return mark
        if self.delimiter != ";" and not any("," in cells.texts[position] for position in doubtful):
            return "point"
        row = int(cells.spread(np.abs(point - comma) > 0).argmax())
        raise DataError(
            f"{self.where(name, row)}: '{self.texts(name)[row]}' could be {cells.spread(point)[row]:g} or "
            f"{cells.spread(comma)[row]:g}. Set data.decimal to point or comma."
        )

    def day_order(self, name: str, usual: bool | None = None) -> bool | None:
        """Whether the day comes first, or None if no date depends on it."""
        cells = self.cells(name)
        shown, doubtful = (set(), None) if cells.is_typed else dates.day_order(cells.texts)
        if len(shown) > 1:
            raise DataError(f"{self.title}: column '{name}' mixes day/month and month/day. Write dates as 2024-01-31.")
        for order in (*shown, self.day_first, usual):
            if order is not None:
                return order
        if self.like and (twin := self.like.match(name)) and (order := self.like.day_order(twin)) is not None:
            return order
        if doubtful:
            raise DataError(
                f"{self.where(name, int((self.texts(name) == doubtful).argmax()))}: in '{doubtful}' either the day "
                "or the month could come first. Set data.day_first to true or false, or write dates as 2024-01-31."
            )
        return None

    def days(self, name: str, usual: bool | None = None) -> np.ndarray:
        cells = self.cells(name)
        if cells.series.dtype.kind == "M":
            return cells.typed_values()
        return self._checked(name, dates.parse_days(cells.texts, bool(self.day_order(name, usual))), "a date")

    def _checked(self, name: str, parsed: np.ndarray, what: str) -> np.ndarray:
        cells = self.cells(name)
        wrong = np.isnan(parsed) & cells.present
        if wrong.any():
            row = int(cells.spread(wrong).argmax())
            raise DataError(
                f"{self.where(name, row)}: '{self.texts(name)[row]}' is not {what} like the rest of the column. "
                "Correct or empty the cell, or leave the column out of training with data.ignore."
            )
        return cells.spread(parsed)

    def values(
        self, name: str, kind: ColumnKind, mark: DecimalMark | None = None, day_first: bool | None = None
    ) -> np.ndarray:
        """Read once, and shared: do not change the array."""
        key = (name, kind, self._deciding(mark), day_first)
        if key not in self._values:
            if kind == "category":
                self._values[key] = self.categories(name)
            else:
                self._values[key] = self._numbers(name, mark) if kind == "number" else self.days(name, day_first)
        return self._values[key]

    def _deciding(self, mark: DecimalMark | None) -> DecimalMark | None:
        """The mark, unless it is known to change nothing."""
        return mark
