"""Models as pickled plain data, read through an unpickler that can make nothing but NumPy arrays."""

import io
import pickle
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from deepswarm_tf.atomic import write_atomically, writing

Weights = list[list[np.ndarray]]  # for each layer of an architecture
_MAX_FILES = 200
_ADMITTED = {
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy._core.multiarray", "_reconstruct"),
}


class DamagedWeights(Exception):
    pass


class _PlainUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) not in _ADMITTED:
            raise pickle.UnpicklingError(f"it names {module}.{name}, which is not plain data")
        return super().find_class(module, name)


def save_plain(path: Path, content: dict[str, Any]) -> None:
    pickled = pickle.dumps(content, protocol=4)
    write_atomically(path, pickled + _checksum(pickled))  # an unpickler ignores what follows the pickle


def load_plain(path: Path) -> dict[str, Any]:
    try:
        stored = path.read_bytes()
        content = _PlainUnpickler(io.BytesIO(stored)).load()
    except Exception as error:  # damage can surface as any error
        raise DamagedWeights(f"{path} cannot be used: {error}") from error
    if stored[-4:] != _checksum(stored[:-4]):
        raise DamagedWeights(f"{path} cannot be used: its checksum is wrong")
    return content


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(4)


class WeightStore:
    """One file for each kept training, named by its number.

    A new file waits beside the folder until `settle` has made room, so the folder is never over its cap.
    """

    def __init__(self, folder: Path, max_bytes: float) -> None:
        self._folder, self._max_bytes = folder, max_bytes
        paths = (*folder.glob("[0-9]*.pkl"), *folder.parent.glob("[0-9]*.pkl"))
        self._paths = {int(path.stem): path for path in paths if path.stem.isdigit()}
        self.sizes = {number: path.stat().st_size for number, path in self._paths.items()}

    def save(self, number: int, architecture: list[list[Any]], folds: list[Weights]) -> None:
        path = self._folder.parent / f"{number:05d}.pkl"
        save_plain(path, {"architecture": architecture, "weights": folds[-1], "earlier_folds": folds[:-1]})
        self._paths[number], self.sizes[number] = path, path.stat().st_size

    def load(self, number: int) -> list[Weights]:
        """Those of each fold; format 1 kept only the last."""
        content = load_plain(self._paths[number])
        return [*content.get("earlier_folds", ()), content["weights"]]

    def remove(self, number: int) -> None:
        path = self._paths.pop(number)
        for copy in (path, self._folder / path.name):
            copy.unlink(missing_ok=True)
        del self.sizes[number]

    def settle(self, least_useful_first: Iterable[int]) -> None:
        with writing(self._folder):
            for number in least_useful_first:
                if len(self.sizes) <= _MAX_FILES and sum(self.sizes.values()) <= self._max_bytes:
                    break
                self.remove(number)
            self._folder.mkdir(exist_ok=True)
            for number, path in self._paths.items():
                if path.parent != self._folder:
                    self._paths[number] = path.replace(self._folder / path.name)


def as_scored(stored: list[Weights], folds: int) -> list[Weights]:
    """Each fold's weights before they saw the held-out rows. Those of a top-up, if there was one, are stored first."""
    return stored[-(folds or 1) :]
