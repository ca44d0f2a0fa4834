"""The text of a table's file, unpacked and decoded."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from deepswarm_tf.errors import DataError
from deepswarm_tf.sources.csvfile import Reading
from deepswarm_tf.sources.suffixes import TEXT, unreadable

LARGEST_BYTES = 256 << 20
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


@contextmanager
def read_as(path: Path, form: str) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except (
        OSError,
        EOFError,
        ValueError,
        KeyError,
        RuntimeError,
        SyntaxError,  # damaged XML in a workbook
        zipfile.BadZipFile,
        zlib.error,
        lzma.LZMAError,
    ) as error:
        raise DataError(f"{path} cannot be read as {form}: {error}. Save or copy it again.") from None


def _unpacked(path: Path) -> bytes:
    """At most one byte more than the limit, however much the file would unpack to."""
    if path.suffix.lower() != ".zip":
        with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            return file.read(LARGEST_BYTES + 1)
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and not Path(name).name.startswith(".")]
        if len(names) != 1:
            raise DataError(f"{path} holds {len(names):,} files. Unpack it, and give the table or the folder.")
        if Path(names[0]).suffix.lower() not in TEXT:
            raise unreadable(path)
        with archive.open(names[0]) as file:
            return file.read(LARGEST_BYTES + 1)


def text_of(path: Path, reading: Reading) -> str:
    with read_as(path, f"a {path.suffix} file"):
        content = _unpacked(path)
    if len(content) > LARGEST_BYTES:
        raise DataError(
            f"{path} holds over {LARGEST_BYTES >> 20} MB of text, the limit for a CSV. Give Parquet or a DataFrame."
        )
    encoding = reading.format.encoding or "utf-8"
    # The encoding was named for the training file. It would turn a later file in UTF-8 into other letters, unnoticed.
    if reading.role != "training" and encoding != "utf-8" and b"\0" not in content and b"\x1b" not in content:
        with suppress(UnicodeDecodeError):
            content.decode("utf-8")
            encoding = "utf-8"
    remedy = "Name its encoding with data.encoding, such as cp1252 or utf-16, or save it as 'CSV UTF-8'."
    if reading.role == "prediction":
        remedy = "Save it as 'CSV UTF-8', or in the data.encoding that the model was trained with."
    try:
        text = io.TextIOWrapper(io.BytesIO(content), encoding).read().removeprefix("\ufeff")
    except LookupError:
        raise DataError(f"data.encoding is '{encoding}', which is no text encoding. Try cp1252 or utf-16.") from None
    except UnicodeError:
        raise DataError(f"{path} is not {encoding.upper()} text. {remedy}") from None
    if "\0" in text:
        raise DataError(f"{path} is not a text file in {encoding.upper()}. {remedy}")
    return text
