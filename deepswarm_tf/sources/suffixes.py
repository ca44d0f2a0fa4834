"""The names of files that hold a table."""

from pathlib import Path

from deepswarm_tf.errors import DataError

TEXT = ("", ".csv", ".tsv", ".txt", ".tab", ".dat", ".data", ".train", ".test")
PACKED = (".gz", ".bz2", ".xz")
PARQUET, FEATHER, WORKBOOK = (".parquet", ".pq"), (".feather", ".arrow"), (".xlsx", ".xlsm")


def unreadable(path: Path) -> DataError:
    return DataError(
        f"Cannot read {path.name}. Save a table as CSV, Parquet, Feather or .xlsx and arrays as .npz, unpack an "
        "archive, and for images or sounds give the folder that holds the class folders."
    )


def check_table_suffix(path: Path) -> None:
    suffix = path.suffix.lower()
    is_packed_text = suffix in PACKED and Path(path.stem).suffix.lower() in TEXT
    if not is_packed_text and suffix not in (*TEXT, *PARQUET, *FEATHER, *WORKBOOK, ".zip"):
        raise unreadable(path)
