"""Tables that list image or sound files."""

import os
import unicodedata

import numpy as np

from deepswarm_tf.errors import DataError
from deepswarm_tf.sources.formats import Listing
from deepswarm_tf.sources.media import medium_of
from deepswarm_tf.sources.notation import GAPS
from deepswarm_tf.sources.plain_table import PlainTable
from deepswarm_tf.wording import some

_PROBED_ROWS = 20


def _probed(table: PlainTable, name: str) -> list[str]:
    """Some of the cells that are not gaps."""
    cells = table.cells(name)
    filled = np.flatnonzero(cells.spread([text.casefold() not in GAPS for text in cells.texts]))
    return [str(cell).strip() for cell in cells.at(filled[:: max(1, len(filled) // _PROBED_ROWS)])]


def file_columns(table: PlainTable) -> list[str]:
    """The input columns that hold names of image or sound files."""
    texts = [name for name in table.inputs if not (table.cells(name).is_typed or table.cells(name).plain)]
    named = {name: [bool(medium_of([each])) for each in _probed(table, name)] for name in texts}
    return [name for name in texts if 2 * sum(named[name]) > len(named[name])]


def only_column(table: PlainTable, names: list[str]) -> str:
    if not names:
        raise DataError(f"{table.title} has no column of file names, such as cats/1.jpg or 1.wav. Add one.")
    if len(names) > 1:
        raise DataError(
            f"{table.title} has file names in several columns: {some(names)}. Name all but one in data.ignore; "
            "or, to learn from them all, remove data.kind."
        )
    return names[0]


def column_of(table: PlainTable, listing: Listing | None) -> str:
    """The column that training read, if this table has it."""
    return (listing and table.match(listing.column)) or only_column(table, file_columns(table))


def folder_of(table: PlainTable) -> str:
    """What the names are relative to: the table's own folder, or else the working one."""
    return os.path.dirname(os.path.abspath(source)) if (source := table.file or table.origin) else os.getcwd()


def _path(folder: str, name: str) -> str:
    """A table that was made on Windows or macOS may spell separators or accents in another way."""
    name = os.path.expanduser(name.strip())
    spellings = (name, *(unicodedata.normalize(form, name.replace("\\", "/")) for form in ("NFC", "NFD")))
    paths = [os.path.normpath(os.path.join(folder, each)) for each in dict.fromkeys(spellings)]
    return next(filter(os.path.exists, paths), paths[0])


def paths_in(table: PlainTable, name: str) -> list[str]:
    folder, names = folder_of(table), table.as_written(name)
    if empty := [row for row, each in enumerate(names) if not each.strip()]:
        raise DataError(f"{table.where(name, empty[0])} is empty. Name a file there, or remove the row.")
    return [_path(folder, each) for each in names]


def paths_or_gaps(table: PlainTable, name: str) -> list[str]:
    """With '' for a row that has no file."""
    folder, cells = folder_of(table), zip(table.as_written(name), table.categories(name).tolist(), strict=True)
    return [known and _path(folder, written) for written, known in cells]


def finds_files(table: PlainTable, name: str) -> bool:
    folder = folder_of(table)
    return any(os.path.isfile(_path(folder, each)) for each in _probed(table, name))
