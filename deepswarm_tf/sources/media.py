"""The kinds of file that hold one example each."""

import os
from collections.abc import Iterable
from typing import NamedTuple


class Medium(NamedTuple):
    noun: str
    suffixes: tuple[str, ...]

    def holds(self, name: object) -> bool:
        return isinstance(name, str | os.PathLike) and os.fspath(name).lower().endswith(self.suffixes)


HEIC = (".heic", ".heif")
_JPEG = (".jpg", ".jpeg", ".jpe", ".jfif")
IMAGES = Medium(
    "image", (*_JPEG, *HEIC, ".png", ".bmp", ".gif", ".webp", ".avif", ".tif", ".tiff", ".ppm", ".pgm", ".pbm")
)
# AAC cannot be decoded. It is listed so that such files are named, with the remedy.
SOUNDS = Medium("sound", (".wav", ".wave", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff", ".m4a", ".aac"))


def medium_of(names: Iterable[object]) -> Medium | None:
    """The kind that more of these files are of."""
    names = list(names)
    counts = {medium: sum(map(medium.holds, names)) for medium in (IMAGES, SOUNDS)}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None
