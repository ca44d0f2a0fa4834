"""importance.csv: how much worse the delivered model does with each column shuffled, the most important first."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from deepswarm_tf.atomic import write_atomically
from deepswarm_tf.storage.mistakes import unguarded
from deepswarm_tf.storage.tables import csv_bytes

IMPORTANCE = "importance.csv"


class Importance(NamedTuple):
    column: str
    increase: float  # of the loss, as a share of what it is with no column shuffled
    low: float  # the 95% interval
    high: float
    rows: int


def save_importance(folder: Path, columns: Sequence[Importance]) -> None:
    """With none, an earlier model's file is removed."""
    if columns:
        write_atomically(folder / IMPORTANCE, csv_bytes([Importance._fields, *columns]))
    else:
        (folder / IMPORTANCE).unlink(missing_ok=True)


def load_importance(folder: Path) -> list[Importance]:
    """There are none if the file is missing or damaged."""
    try:
        with (folder / IMPORTANCE).open(encoding="utf-8-sig", newline="") as file:
            _, *lines = ([unguarded(cell) for cell in line] for line in csv.reader(file))
        return [Importance(name, float(a), float(b), float(c), int(rows)) for name, a, b, c, rows in lines]
    except (OSError, ValueError, csv.Error):
        return []
