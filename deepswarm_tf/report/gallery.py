"""The surest mistakes, one by one. The page points to the user's files and embeds none."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from deepswarm_tf.storage.mistakes import Mistake, load_mistakes
from deepswarm_tf.storage.record import Record

_MOST_FILES, _MOST_ROWS = 36, 12
# What browsers can show or play.
_TAGS = {
    **dict.fromkeys((".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".gif", ".webp", ".avif"), "img"),
    **dict.fromkeys((".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".m4a"), "audio"),
}


class Exhibit(NamedTuple):
    mistake: Mistake
    name: str
    tag: str = ""  # empty: it is only named
    address: str = ""


@dataclass(frozen=True)
class Gallery:
    origin_kind: str
    data: str
    exhibits: list[Exhibit]


def gallery(record: Record) -> Gallery | None:
    listed = load_mistakes(record.folder, _MOST_FILES) if record.delivered else []
    if not listed:
        return None
    kind = listed[0].origin_kind
    exhibits = map(_file, listed) if kind == "file" else (Exhibit(each, each.origin) for each in listed[:_MOST_ROWS])
    return Gallery(kind, listed[0].data, list(exhibits))


def _file(mistake: Mistake) -> Exhibit:
    path = Path(mistake.origin)
    tag = _TAGS.get(path.suffix.lower())
    # The run folder may be someone else's, and a path such as //host/share would be fetched from the network.
    is_local = path.is_absolute() and not str(path).replace("\\", "/").startswith("//")
    if tag and is_local and os.path.isfile(path):
        return Exhibit(mistake, path.name, tag, path.as_uri())
    return Exhibit(mistake, path.name)
