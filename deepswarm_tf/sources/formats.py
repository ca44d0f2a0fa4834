"""How a table is written. A saved codec holds these, so they need no pandas."""

from dataclasses import dataclass
from typing import Literal

ColumnKind = Literal["number", "date", "category"]
DecimalMark = Literal["point", "comma"]


@dataclass(frozen=True)
class FileFormat:
    """The settings that the training file was read with."""

    encoding: str | None = None
    header: bool | None = None
    sheet: str | None = None
    layouts: tuple[tuple[str, ...], ...] = ()  # the columns that a file with no header may have


@dataclass(frozen=True)
class Listing:
    """How the training table named its image or sound files."""

    column: str
    format: FileFormat
