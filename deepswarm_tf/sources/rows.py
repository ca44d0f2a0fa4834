"""Examples of one shape, in memory or in a file, read by position."""

import hashlib
import math
import threading
import uuid
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from deepswarm_tf.atomic import replacing, writing
from deepswarm_tf.errors import DataError

# Touched pages of a mapping count as resident memory, so a larger file is read row by row instead.
MAPPED_BYTES = 256 << 20
_SHORT_ROW_BYTES, _MAPPED_IF_SHORT = 4096, 4  # short rows take longer to ask for than to read
CHUNK_BYTES = 8 << 20
IN_MEMORY_BYTES = 64 << 20
_LARGE_OFFSET = 2**12  # standard deviations; it takes up half of the 24 bits that float32 has


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """The cache's folders are made only when something is written to them."""
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as file:
            yield file


def large_offset(values: np.ndarray) -> list[float] | None:
    """For each column, a round number to take off before float32 rounds its differences away. None if none needs it."""
    values = values.astype(np.float64)
    known = ~np.isnan(values)  # padding does not count
    with np.errstate(all="ignore"):
        mean = values.sum(axis=0, where=known) / known.sum(axis=0)
        spread = np.sqrt(((values - mean) ** 2).sum(axis=0, where=known) / known.sum(axis=0))
        is_large = (np.fmax.reduce(values) > np.fmin.reduce(values)) & (np.abs(mean) > _LARGE_OFFSET * spread)
        unit = 10 ** np.floor(np.log10(spread))
        return np.where(is_large, np.round(mean / unit) * unit, 0.0).tolist() if is_large.any() else None


class FileArray:
    """A C-ordered array in a file. It stays readable if the file is deleted, and pickles as its path until then."""

    def __init__(self, path: Path, dtype: np.dtype, shape: tuple[int, ...], offset: int = 0) -> None:
        self.path, self.dtype, self.shape, self.offset = path.resolve(), dtype, shape, offset
        self._row_bytes = dtype.itemsize * math.prod(shape[1:])
        self._file = path.open("rb", buffering=0)
        weakref.finalize(self, self._file.close)
        _OPEN.add(self)
        self._lock = threading.Lock()
        self._mapped = None
        most_mapped = MAPPED_BYTES * (_MAPPED_IF_SHORT if self._row_bytes < _SHORT_ROW_BYTES else 1)
        if 0 < self._row_bytes * shape[0] <= most_mapped:
            self._mapped = np.asarray(np.memmap(self._file, dtype, "r", offset, shape))

    def __getitem__(self, positions: np.ndarray) -> np.ndarray:
        if self._mapped is not None:
            return self._mapped[positions]
        batch = np.empty((len(positions), self._row_bytes), np.uint8)
        with self._lock:
            for row, position in zip(batch, positions.tolist(), strict=True):
                self._file.seek(self.offset + position * self._row_bytes)
                if self._file.readinto(row.data) != self._row_bytes:
                    raise OSError(f"{self.path} became shorter while it was in use.")
        return batch.view(self.dtype).reshape(len(positions), *self.shape[1:])

    def close(self) -> None:
        self._mapped = None
        self._file.close()

    def whole(self) -> np.ndarray:
        return self[np.arange(self.shape[0])]

    def __reduce__(self) -> tuple[Any, ...]:
        if self.path.exists():
            return FileArray, (self.path, self.dtype, self.shape, self.offset)
        return np.asarray, (self.whole(),)


_OPEN: "weakref.WeakSet[FileArray]" = weakref.WeakSet()


def close_files_under(folder: Path) -> None:
    for array in list(_OPEN):
        if array.path.is_relative_to(folder.resolve()):
            array.close()


def stored(inputs: Iterator[np.ndarray], cache: Path) -> np.ndarray | FileArray:
    """The batches end to end: in memory, or in the cache if they are many."""
    held, size = [], 0
    for x in inputs:
        held.append(x)
        size += x.nbytes
        if size > IN_MEMORY_BYTES:
            break
    else:
        return np.concatenate(held)
    dtype, count = np.result_type(*{x.dtype for x in held}), 0
    draft, digest = cache / f"stream-{uuid.uuid4().hex[:8]}.bin", hashlib.sha256()
    with atomic_file(draft) as file:
        for x in chain(held, inputs):
            if not np.can_cast(x.dtype, dtype):
                raise DataError(f"The streamed examples change from {dtype} to {x.dtype}. Yield one type.")
            content = x.astype(dtype, copy=False).data
            file.write(content)
            digest.update(content)
            count += len(x)
    # Named by content, so that each resume does not leave another copy. Windows cannot rename or replace an open
    # file, so this comes before the file is read, and an earlier copy stays.
    path = cache / f"stream-{digest.hexdigest()[:16]}.bin"
    if path.exists():
        draft.unlink()
    else:
        draft.replace(path)
    return FileArray(path, dtype, (count, *held[0].shape[1:]))


def _behind(array: np.ndarray) -> FileArray | np.ndarray:
    """The file behind a user's own memory map, or else the array."""
    root = array
    while isinstance(root.base, np.ndarray):
        root = root.base
    if isinstance(root, np.memmap) and root.mode != "c" and array.flags.c_contiguous:
        path = Path(root.filename or "")
        if path.is_file():
            return FileArray(path, array.dtype, array.shape, root.offset + array.ctypes.data - root.ctypes.data)
    return np.asarray(array)


@dataclass(frozen=True, eq=False)
class Rows:
    """A selection of a store's rows. Selecting and reshaping copy no examples."""

    store: np.ndarray | FileArray
    index: np.ndarray
    shape: tuple[int, ...]
    offset: list[float] | None = None  # taken off each feature or channel before it is rounded

    @classmethod
    def of(cls, store: np.ndarray | FileArray) -> "Rows":
        kept = _behind(store) if isinstance(store, np.ndarray) else store
        return cls(kept, np.arange(store.shape[0]), tuple(store.shape[1:]))

    def __len__(self) -> int:
        return len(self.index)

    def select(self, positions: np.ndarray) -> "Rows":
        return replace(self, index=self.index[positions])

    def reshape(self, shape: tuple[int, ...]) -> "Rows":
        return replace(self, shape=shape)

    def less(self, offset: list[float] | None) -> "Rows":
        return replace(self, offset=offset)

    def large_offset(self) -> list[float] | None:
        return large_offset(self.store[self.index[self._spread_out]].reshape(-1, self.shape[-1]))

    def take(self, positions: np.ndarray | slice) -> np.ndarray:
        """A fresh array: uint8 where that is stored, and otherwise float32."""
        batch = self.store[self.index[positions]]
        if self.offset is not None:
            batch = batch.reshape(-1, len(self.offset)) - np.array(self.offset)
        if batch.dtype not in (np.uint8, np.float32):
            with np.errstate(over="ignore"):
                batch = batch.astype(np.float32)
        return np.ascontiguousarray(batch).reshape(-1, *self.shape)

    @property
    def _chunk_rows(self) -> int:
        return max(1, CHUNK_BYTES // (self.store.dtype.itemsize * math.prod(self.shape)))

    def chunks(self) -> Iterator[np.ndarray]:
        for start in range(0, len(self), self._chunk_rows):
            yield self.take(slice(start, start + self._chunk_rows))

    def exact_chunks(self) -> Iterator[np.ndarray]:
        """As they are stored: not rounded to float32, and with no offset taken off."""
        for start in range(0, len(self), self._chunk_rows):
            yield self.store[self.index[start : start + self._chunk_rows]].reshape(-1, *self.shape)

    def sample(self) -> np.ndarray:
        """One chunk's worth of rows, from all over."""
        return self.take(self._spread_out)

    @property
    def _spread_out(self) -> slice:
        return slice(None, None, math.ceil(len(self) / self._chunk_rows))

    def first_not_finite(self, padded: bool = False) -> int | None:
        if self.store.dtype.kind != "f":
            return None
        start = 0
        for chunk in self.chunks():
            finite = (~np.isinf(chunk) if padded else np.isfinite(chunk)).reshape(len(chunk), -1).all(axis=1)
            if not finite.all():
                return start + int(finite.argmin())
            start += len(chunk)
        return None

    def hashes(self) -> np.ndarray:
        """A 64-bit digest of each row."""
        digests = bytearray()
        for chunk in self.chunks():
            for row in chunk.reshape(len(chunk), -1):
                digests += hashlib.sha256(row.data).digest()[:8]
        return np.frombuffer(digests, "<u8")


def taken_from(parts: Sequence[Rows], positions: np.ndarray) -> np.ndarray:
    """Ascending `positions` count through all the parts."""
    starts = np.cumsum([0, *map(len, parts)])
    places = np.searchsorted(starts, positions, "right") - 1
    return np.concatenate([parts[at].take(positions[places == at] - starts[at]) for at in np.unique(places)])
