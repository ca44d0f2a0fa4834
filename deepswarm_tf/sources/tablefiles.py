"""A table's file, of any format that we read → a `Table`."""

import base64
from dataclasses import replace
from pathlib import Path

import pandas as pd

from deepswarm_tf.errors import DataError, suggest
from deepswarm_tf.sources.cells import Table
from deepswarm_tf.sources.csvfile import Reading, parse_csv
from deepswarm_tf.sources.frames import is_categorical, with_index_as_columns
from deepswarm_tf.sources.suffixes import FEATHER, PARQUET, WORKBOOK
from deepswarm_tf.sources.textfile import read_as, text_of
from deepswarm_tf.wording import some


def read_table(path: Path, reading: Reading) -> Table:
    suffix = path.suffix.lower()
    if suffix in PARQUET + FEATHER:
        return Table(_arrow_frame(path), origin=str(path))
    if suffix in WORKBOOK:
        return _sheet(path, reading)
    grid, delimiter, notes = parse_csv(path, text_of(path, reading), reading)
    frame = pd.DataFrame(grid.arrays.T, grid.index, grid.columns, dtype=object, copy=False)
    return Table(frame, str(path), delimiter, notes=notes, format=reading.format)


def _arrow_frame(path: Path) -> pd.DataFrame:
    if path.suffix.lower() in FEATHER:
        with read_as(path, "Feather"):
            frame = pd.read_feather(path)
    else:
        with read_as(path, "Parquet"):
            frame = pd.read_parquet(path)
            frame = frame.astype({name: "category" for name in _dictionaries(path) if name in frame})
    return with_index_as_columns(frame).reset_index(drop=True)


def _dictionaries(path: Path) -> list[str]:
    """Columns that were saved as categories. pyarrow restores that type for text only, though the file records it."""
    from pyarrow import ipc, parquet, py_buffer

    saved = (parquet.read_metadata(path).metadata or {}).get(b"ARROW:schema")
    schema = ipc.read_schema(py_buffer(base64.b64decode(saved))) if saved else ()
    return [column.name for column in schema if is_categorical(column)]


def _sheet(path: Path, reading: Reading) -> Table:
    with read_as(path, "an Excel workbook"):
        sheets = pd.read_excel(path, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    filled = {name: sheet for name, sheet in sheets.items() if not sheet.empty}
    wanted = reading.format.sheet
    if len(filled) == 1 and (wanted is None or reading.role != "training"):
        (wanted,) = filled
    if not filled:
        raise DataError(f"{path} is empty.")
    if wanted is None:
        remedy = "Save the inputs alone in a workbook" if reading.role == "prediction" else "Name one with data.sheet"
        raise DataError(f"{path} has data on several sheets: {some(filled)}. {remedy}.")
    if wanted not in filled:
        raise DataError(f"{path} has no sheet '{wanted}' that holds data (data.sheet). {suggest(wanted, filled)}")
    sheet = filled[wanted]
    sheet = sheet.loc[:, (sheet != "").any()]
    # Titles, the header and totals are found as in a CSV, whose lines are here the sheet's rows.
    lines = sheet.map(lambda cell: " ".join(str(cell).split())).to_csv(sep="\t", header=False, index=False)
    grid, _, notes = parse_csv(path, lines, replace(reading, delimiters="\t"))
    cells = sheet.iloc[grid.index - 1, : len(grid.columns)].set_axis(grid.index).set_axis(grid.columns, axis=1)
    return Table(cells.mask(cells == ""), str(path), notes=notes, format=reading.format)
