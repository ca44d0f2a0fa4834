"""Image or sound files as examples, decoded once into the cache."""

import hashlib
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from deepswarm_tf.errors import DataError
from deepswarm_tf.sources import images, sounds
from deepswarm_tf.sources.decoding import Decoded
from deepswarm_tf.sources.examples import Examples, Kind
from deepswarm_tf.sources.media import IMAGES, SOUNDS, Medium, medium_of
from deepswarm_tf.sources.rows import FileArray, Rows, atomic_file
from deepswarm_tf.wording import counted, dimensions, some


@dataclass
class FileReader(ABC):
    """Decodes every set of files alike. The first set decides whatever is not given."""

    cache: Path
    _: KW_ONLY
    shape: tuple[int, ...] = ()
    medium: ClassVar[Medium]
    kind: ClassVar[Kind | None] = None

    @abstractmethod
    def settle(self, paths: Sequence[str]) -> tuple[object, ...]:
        """Fills in `shape`, and returns all that the decoded values depend on."""

    @abstractmethod
    def decode(self, paths: Sequence[str]) -> Iterator[Decoded]: ...

    @abstractmethod
    def partial_note(self, paths: Sequence[str]) -> str: ...

    def dtype(self, paths: Sequence[str]) -> str:
        return "float32"

    def read(self, paths: Sequence[str], listed: Examples) -> Examples:
        """`listed` has a label, and whatever else is known, for each path."""
        store, digests, failures, partial = self._decoded(paths)
        skipped = [f"{paths[position]} ({cause})" for position, cause in failures]
        if not digests:
            raise DataError(f"No {self.medium.noun} could be read: {some(skipped, 3)}.")
        kept = np.setdiff1d(np.arange(len(paths)), [position for position, _ in failures])
        examples = listed.selected(Rows.of(store), kept)
        if skipped:
            examples.notes.append(
                f"Skipped {counted(len(skipped), f'unreadable {self.medium.noun}')}: {some(skipped, 100)}"
            )
        if partial:
            examples.notes.append(self.partial_note(partial))
        return replace(examples, kind=self.kind, names=np.array(paths)[kept], file_digests=np.array(digests, "<u8"))

    def _decoded(self, paths: Sequence[str]) -> tuple[FileArray, list[int], list, list[str]]:
        recipe = (*self.settle(paths), [_stamp(path) for path in paths])
        stem = f"{self.medium.noun}s-{hashlib.sha256(repr(recipe).encode()).hexdigest()[:16]}"
        values, record = self.cache / f"{stem}.bin", self.cache / f"{stem}.json"
        try:
            dtype, digests, failures, partial = json.loads(record.read_bytes())
            if values.stat().st_size != len(digests) * np.prod(self.shape) * np.dtype(dtype).itemsize:
                raise ValueError("cut short")
        except (OSError, ValueError):
            dtype, digests, partial = self.dtype(paths), [], []
            causes: dict[str, str] = {}
            with atomic_file(values) as file:
                for batch in self.decode(paths):
                    file.write(batch.examples.astype(dtype, copy=False).tobytes())
                    digests += batch.digests
                    causes |= batch.failures
                    partial += batch.partial
            failures = [(position, causes[path]) for position, path in enumerate(paths) if path in causes]
            with atomic_file(record) as file:
                file.write(json.dumps([dtype, digests, failures, partial]).encode())
        return FileArray(values, np.dtype(dtype), (len(digests), *self.shape)), digests, failures, partial


def _stamp(path: str) -> tuple[object, ...]:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return (path,)
    return path, status.st_size, status.st_mtime_ns, status.st_mode


@dataclass
class ImageReader(FileReader):
    side: int | None = None
    seconds: float | None = None
    crop: bool = False  # for a run begun by release 0.2.1, whose files and folders are read as they were then
    white_levels: images.WhiteLevels | None = None
    has_backbones: Callable[[], bool] = lambda: False
    medium = IMAGES

    def settle(self, paths: Sequence[str]) -> tuple[object, ...]:
        if not self.shape:
            self.shape = images.choose_shape(paths, self.side, self.seconds, not self.side and self.has_backbones())
        if len(self.shape) != 3 or self.shape[2] not in (1, 3):
            raise DataError(f"Image files cannot be read as examples of shape {dimensions(self.shape)}. Give arrays.")
        if self.white_levels is None and not self.crop:
            self.white_levels = images.choose_white_levels(paths)
        return self.shape, self.crop, self.white_levels

    def decode(self, paths: Sequence[str]) -> Iterator[Decoded]:
        return images.decode(paths, self.shape, self.crop, self.white_levels)

    def partial_note(self, paths: Sequence[str]) -> str:
        return images.multipage_note(paths)

    def dtype(self, paths: Sequence[str]) -> str:
        return images.choose_dtype(paths)


@dataclass
class SoundReader(FileReader):
    samples: int | None = None
    rate: int = 0
    medium = SOUNDS
    kind = "signal"

    def settle(self, paths: Sequence[str]) -> tuple[object, ...]:
        if not self.shape:
            self.rate, samples = sounds.choose_rate_and_length(paths)
            self.shape = (self.samples or samples, 1)
        return self.shape, self.rate

    def decode(self, paths: Sequence[str]) -> Iterator[Decoded]:
        return sounds.decode(paths, self.shape[0], self.rate)

    def partial_note(self, paths: Sequence[str]) -> str:
        return sounds.cut_note(paths, self.shape[0] / self.rate)


@dataclass
class FileReaders:
    """A run reads images or sounds, whichever its first files mostly are unless that is given."""

    images: ImageReader
    sounds: SoundReader
    medium: Medium | None = None
    classes: frozenset[str] = frozenset()  # the training folder's, once it is read

    def reader_for(self, names: Sequence[str]) -> FileReader:
        self.medium = self.medium or medium_of(names)
        return self.sounds if self.medium == SOUNDS else self.images
