"""The text of a CSV as people save it → its cells as text, under their header and beside their line numbers."""

import csv
import io
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import numpy as np

from deepswarm_tf.errors import DataError
from deepswarm_tf.sources import headers
from deepswarm_tf.sources.formats import FileFormat

_OPENING_ROWS, _OPENING_CHARACTERS = 60, 4 << 20
_COMPARED_ROWS, _SAMPLED_CHARACTERS = 2000, 1 << 18
_TOTALS = re.compile(r"((grand |sub)?totals?|sum):?", re.IGNORECASE)
_BARE_NUMBER = re.compile(r"-?[\d.,]+")
_SPACE_AFTER_QUOTE = re.compile(r'" +(?=[\t;,|\r\n]|$)')

Row = tuple[str, ...]
Record = tuple[int, Row]


@dataclass(frozen=True)
class Reading:
    """What a file is read for, and what is known of it."""

    role: Literal["training", "held out", "prediction"] = "training"
    expected: Sequence[str] = ()  # columns that the header is known to have
    format: FileFormat = field(default_factory=FileFormat)
    delimiters: str = "\t;,|"


@dataclass(frozen=True)
class Grid:
    """Named columns of cells."""

    columns: Sequence[Any]
    index: np.ndarray  # each row's line or position
    arrays: Any  # one for each column

    def __getitem__(self, rows: np.ndarray) -> "Grid":
        return Grid(self.columns, self.index[rows], [array[rows] for array in self.arrays])


def clean(text: str) -> str:
    """Text without the differences that cannot be seen."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\u200b", "").replace("\ufeff", "")
    return " ".join(text.split())


def name_key(name: object) -> str:
    """Column names match whatever their case and word separator."""
    return clean(str(name).replace("_", " ")).casefold()


def _records(text: str, delimiter: str, *, strict: bool, empty: bool = False) -> Iterator[Record]:
    """Rows that hold something, or with `empty` all rows, each with the line on which it starts."""
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")  # StringIO takes 4 bytes a character
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    opening = text[:_SAMPLED_CHARACTERS].split(delimiter)
    repeats = len(set(opening)) < len(opening) / 4  # sharing equal texts then saves much memory, but it is slow
    line = 1
    try:
        for cells in reader:
            if empty or any(map(str.strip, cells)):
                yield line, tuple(map(sys.intern, cells) if repeats else cells)
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise csv.Error(f"line {line}: {error}") from None


def _filled(cells: Row) -> int:
    return sum(map(bool, map(str.strip, cells)))


def _could_be_headings(cells: Row) -> bool:
    return _filled(cells) > 1 and not any(_BARE_NUMBER.fullmatch(cell) for cell in cells)


def _find_header(text: str, delimiter: str, expected: set[str]) -> tuple[tuple[float, ...], int]:
    """How well the delimiter fits the opening rows, and which of them is the header."""
    rows = [cells for _, cells in islice(_records(text, delimiter, strict=False), _OPENING_ROWS)]
    if not rows:
        return (0, 0, 0), 0
    width, agreeing = Counter(map(len, reversed(rows))).most_common(1)[0]
    # A title, or a note such as "Exported,2024-03-01", fills fewer cells than the rows of the table do.
    usual = np.median([_filled(cells) for cells in rows if len(cells) == width])
    first_full = next(at for at, cells in enumerate(rows) if _filled(cells) > min(usual - 1, max(2, usual * 0.7)))
    worded = [at for at, cells in enumerate(rows) if len(cells) >= width and _could_be_headings(cells)]
    named = {at: len(expected.intersection(map(name_key, rows[at]))) for at in [first_full, *worded]}
    header = max(named, key=lambda at: named[at])
    return (named[header], width > 1, agreeing / len(rows) * (len(rows[header]) > 1)), header


def parse_csv(path: Path, text: str, reading: Reading) -> tuple[Grid, str, list[str]]:
    """The cells, the delimiter and notes."""
    text = _SPACE_AFTER_QUOTE.sub('"', text)
    headless, predicting = reading.format.header is False, reading.role == "prediction"
    keys = set() if headless else set(map(name_key, reading.expected))
    fits = {delimiter: _find_header(text[:_OPENING_CHARACTERS], delimiter, keys) for delimiter in reading.delimiters}
    delimiter = max(fits, key=lambda candidate: fits[candidate][0])
    if not any(fit[1] for fit, _ in fits.values()):
        delimiter = "\t"  # one column, in which a comma is a decimal mark
    try:
        records = list(_records(text, delimiter, strict=True, empty=predicting))
    except csv.Error as error:
        raise DataError(f"{path}, {error}. Look there for a quotation mark that is not closed or doubled.") from None
    filled = list(islice((at for at, (_, cells) in enumerate(records) if _filled(cells)), _OPENING_ROWS))
    if not filled:
        raise DataError(f"{path} has no rows of data.")
    if headless:
        header, body = _without_header(path, records, [records[at][1] for at in filled], reading.format.layouts)
    else:
        start = filled[fits[delimiter][1]]
        header = records[start][1]
        is_known = reading.role != "training" and keys and keys <= set(map(name_key, header))
        body = [record for record in records[start + 1 :] if record[1] != header]  # files joined end to end repeat it
        compared = [cells for _, cells in body[:: max(1, len(body) // _COMPARED_ROWS)]]
        if reading.format.header is None and not is_known and headers.is_data(header, compared):
            raise headers.no_header(path)
    if predicting:
        body = _inputs(body, len(header))
    notes: list[str] = []
    while body and len(notes) < _OPENING_ROWS and _ends_in_footer(body, header, predicting):
        notes.append(f"Left out line {body.pop()[0]} of {path.name}: a total or a note under the table")
    if not body:
        raise DataError(f"{path} has no rows of data under a header.")
    return _grid(path, header, body), delimiter, notes


def _without_header(
    path: Path, records: list[Record], opening: list[Row], layouts: Sequence[tuple[str, ...]]
) -> tuple[Row, list[Record]]:
    """The columns' names, and the rows after any title, which is a single cell."""
    width = Counter(map(len, reversed(opening))).most_common(1)[0][0]
    body = records[next(at for at, (_, cells) in enumerate(records) if len(cells) >= min(width, 2)) :]
    if headers.is_named(body[0][1], layouts):
        return body[0][1], body[1:]
    if layouts and width - 1 in map(len, layouts) and width not in map(len, layouts):
        width -= not any(_filled(cells[width - 1 :]) for cells in opening)  # each line ends in a separator
    return headers.names_for(path, width, layouts), body


def _inputs(body: list[Record], width: int) -> list[Record]:
    """A row of empty cells is an input like any other. So is a blank line between the rows of a single column."""
    while body and not body[-1][1]:
        body.pop()
    return [
        (line, cells if any(map(str.strip, cells)) else ("",) * width)
        for line, cells in body
        if width == 1 or len(cells) > 1 or _filled(cells)
    ]


def _ends_in_footer(body: list[Record], header: Row, predicting: bool) -> bool:
    last = body[-1][1]
    if not _filled(last):
        return False
    column, text = next((column, cell.strip()) for column, cell in enumerate(last) if cell.strip())
    is_words = " " in text and not (predicting and len(last) > 1)  # "New York,," is an input with gaps
    is_note = column == 0 and _filled(last) == 1 < _filled(header) and (text[0] == "#" or is_words)
    if not (is_note or _TOTALS.fullmatch(text)):
        return False
    return sum(cells[column : column + 1] == (last[column],) for _, cells in body) == 1  # or else it is a category


def _grid(path: Path, header: Row, body: list[Record]) -> Grid:
    names = [clean(name) for name in header]
    while not names[-1]:
        names.pop()
    width = len(names)
    # Some programs leave off empty cells at the end of a row. If others are written out, a short row is damaged.
    writes_empty_ends = any(len(cells) == width and not cells[-1] and any(cells) for _, cells in body)
    rows = [cells for _, cells in body]
    for position in np.flatnonzero(np.fromiter(map(len, rows), int) != width).tolist():
        line, cells = body[position]
        if len(cells) > width and _filled(cells[width:]):
            raise DataError(
                f"{path}, line {line}, has {len(cells)} cells but the header names {width}. Put quotation marks "
                "around a value that holds the separator, or name every column."
            )
        if len(cells) < width and writes_empty_ends:
            raise DataError(f"{path}, line {line}, has {len(cells)} cells but the header names {width}. Complete it.")
        rows[position] = (cells + ("",) * width)[:width]
    return Grid(names, np.array([line for line, _ in body]), np.array(rows, object).T)
