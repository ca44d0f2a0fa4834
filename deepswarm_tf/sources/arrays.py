"""Arrays: in memory, in NumPy's files and in idx files."""

import gzip
import hashlib
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from deepswarm_tf.errors import DataError, UserError
from deepswarm_tf.sources import rows
from deepswarm_tf.sources.examples import Examples, Source
from deepswarm_tf.sources.rows import Rows, atomic_file
from deepswarm_tf.wording import some

IDX_NAME = re.compile(r"(?:.*[-_])?(train|t10k|test)[-_](images|labels)[-.]idx\d[-.]ubyte(?:\.gz)?", re.IGNORECASE)
_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def as_array(values: Any, what: str) -> np.ndarray:
    if hasattr(values, "toarray"):
        values = values.toarray()
    try:
        array = np.asarray(values)
    except ValueError:
        raise DataError(f"The {what} differ in shape. Pad, crop or resize them to one shape.") from None
    if array.ndim == 0:
        raise DataError(f"The {what} should be an array or a list, not {type(values).__name__}.")
    if array.size == 0:
        raise DataError(f"The {what} are empty: their shape is {array.shape}.")
    return array


def as_rows(array: np.ndarray, what: str) -> Rows:
    if array.dtype == object:
        array = as_array(array.tolist(), what)
    if array.dtype.kind not in "biuf":
        raise DataError(f"The {what} should be real numbers, not {array.dtype}. Give text and dates as a DataFrame.")
    return Rows.of(array)


@contextmanager
def _reading(path: Path, form: str) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise DataError(f"{path} cannot be read as {form}: {error}. Save or copy it again.") from None


def _refuse_objects(file: IO[bytes], what: str) -> None:
    """Reading an array of objects means unpickling it, which runs whatever code the file holds."""
    if b"'descr': '|O'" in file.read(64):
        raise DataError(
            f"{what} holds Python objects, as arrays from pandas often do, and those are not safe to load. Save text "
            "labels as numpy.asarray(labels, dtype=str), and numbers as numpy.asarray(x, dtype=float)."
        )
    file.seek(0)


def read_npy(path: Path) -> np.ndarray:
    with _reading(path, "a NumPy array of numbers"):
        with path.open("rb") as file:
            _refuse_objects(file, str(path))
        return np.lib.format.open_memmap(path, mode="r")


def read_npz(path: Path, cache: Path | None = None) -> dict[str, np.ndarray]:
    """Every array of the file. With a cache, those too large for memory are unpacked there."""
    with _reading(path, "an .npz of numbers or text"), zipfile.ZipFile(path) as archive:
        return {
            member.filename.removesuffix(".npy"): _unpack(archive, member, cache)
            for member in archive.infolist()
            if member.filename.endswith(".npy")
        }


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo, cache: Path | None) -> np.ndarray:
    with archive.open(member) as packed:
        _refuse_objects(packed, f"'{member.filename.removesuffix('.npy')}' in {archive.filename}")
        if cache is None or member.file_size <= rows.MAPPED_BYTES:
            return np.lib.format.read_array(packed, allow_pickle=False)
        key = hashlib.sha256(repr((member.filename, member.CRC, member.file_size)).encode()).hexdigest()[:16]
        unpacked = cache / f"array-{key}.npy"
        if not unpacked.exists():
            with atomic_file(unpacked) as file:
                shutil.copyfileobj(packed, file)
    return read_npy(unpacked)


def npz_source(path: Path, cache: Path) -> Source:
    arrays = {name.lower(): array for name, array in read_npz(path, cache).items()}

    def pair(*suffixes: str) -> Examples | None:
        for suffix in suffixes:
            x, y = f"x{suffix}", f"y{suffix}"
            if x in arrays and y in arrays:
                what = f"examples in {x}"
                return Examples(as_rows(as_array(arrays[x], what), what), arrays[y])
            if x in arrays or y in arrays:
                raise DataError(f"{path} has only one of '{x}' and '{y}'. Save both, or neither.")
        return None

    train, test = pair("_train", ""), pair("_test")
    if train is not None:
        return Source(train, pair("_val", "_valid", "_validation"), test)
    if test is not None:
        return Source(test)
    raise DataError(f"{path} holds {some(arrays) or 'no arrays'}. Use numpy.savez(file, x_train=x, y_train=y).")


def read_idx(path: Path) -> np.ndarray:
    with _reading(path, "an idx file"):
        content = path.read_bytes()
        if path.suffix.lower() == ".gz":
            content = gzip.decompress(content)
        if len(content) < 4 or content[:2] != b"\0\0" or content[2] not in _IDX_TYPES:
            raise ValueError("it does not begin like one")
        shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
        return np.frombuffer(content, _IDX_TYPES[content[2]], offset=4 + shape.nbytes).reshape(shape)


def idx_source(folder: Path) -> Source | None:
    """The folder's idx files, named as MNIST's are, or None when it has none."""
    files: dict[tuple[str, str], Path] = {}
    for path in sorted(folder.iterdir()):
        if not path.name.startswith(".") and (match := IDX_NAME.fullmatch(path.name)) and path.is_file():
            first = files.setdefault(("train" if match[1].lower() == "train" else "test", match[2].lower()), path)
            if path.name not in (first.name, f"{first.name}.gz"):
                raise DataError(f"{folder} holds both {first.name} and {path.name}. Keep one data set in a folder.")

    def pair(role: str) -> Examples:
        for content in ("images", "labels"):
            if (role, content) not in files:
                raise DataError(f"{folder} has no idx file of {role} {content}. Add it beside the others.")
        images = Rows.of(read_idx(files[role, "images"]))
        return Examples(images, read_idx(files[role, "labels"]), task="classification")

    parts = [pair(role) for role in ("train", "test") if any(found == role for found, _ in files)]
    return Source(parts[0], test=parts[1] if len(parts) > 1 else None) if parts else None
