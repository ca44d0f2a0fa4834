"""Writing so that a kill or a full disk leaves the old file or the new one, never a part."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from deepswarm_tf.errors import RunFolderError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that appears under `path` only once it is whole."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Gives a failure to write in a run folder a message with its remedy."""
    try:
        yield
    except OSError as error:
        raise RunFolderError(
            f"Cannot write {path}: {error.strerror or error}. Finished trials are safe. "
            "Free some space or copy the run folder to a writable place, then resume it."
        ) from error


def write_atomically(path: Path, content: bytes) -> None:
    with writing(path), replacing(path) as file:
        file.write(content)
