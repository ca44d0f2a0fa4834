"""outputs.bin: the trainings' held-out outputs, one after another. The journal says where each one's are."""

import math
import zlib
from pathlib import Path

import numpy as np

from deepswarm_tf.atomic import writing


class OutputLog:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "outputs.bin"

    @property
    def size(self) -> int:
        return self._path.stat().st_size if self._path.exists() else 0

    def append(self, outputs: np.ndarray) -> list[int]:
        """Returns their place: the offset, a checksum and the shape."""
        content, offset = outputs.astype("<f4").tobytes(), self.size
        with writing(self._path), self._path.open("ab") as file:
            file.write(content)
        return [offset, zlib.crc32(content), *outputs.shape]

    def read(self, place: list[int]) -> np.ndarray | None:
        """None if they are missing or damaged."""
        offset, checksum, *shape = place
        if offset + 4 * math.prod(shape) > self.size:
            return None
        values = np.fromfile(self._path, "<f4", math.prod(shape), offset=offset)
        return values.reshape(shape) if zlib.crc32(values.data) == checksum else None
