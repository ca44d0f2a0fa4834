"""A folder and everything under it, listed once."""

import os
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from deepswarm_tf.sources.media import IMAGES, Medium

_SYSTEM_NAMES = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "icon\r"}


@dataclass(eq=False)
class Folder:
    path: str
    entries: list[Self | str]  # subfolders and the paths of files, by name
    medium: Medium = IMAGES  # which files are examples

    @classmethod
    def scan(cls, path: str | Path, above: tuple[str, ...] = ()) -> Self:
        """Hidden and system files are left out. Links are followed, though not in circles."""
        if (real := os.path.realpath(path)) in above:
            return cls(str(path), [])
        with os.scandir(path) as found:
            visible = [entry for entry in found if entry.name[0] != "." and entry.name.lower() not in _SYSTEM_NAMES]
        visible.sort(key=lambda entry: unicodedata.normalize("NFC", entry.name))
        return cls(str(path), [cls.scan(e.path, (*above, real)) if e.is_dir() else e.path for e in visible])

    def holding(self, medium: Medium) -> "Folder":
        entries = [entry.holding(medium) if isinstance(entry, Folder) else entry for entry in self.entries]
        return Folder(self.path, entries, medium)

    @cached_property
    def name(self) -> str:
        return unicodedata.normalize("NFC", os.path.basename(self.path))

    @cached_property
    def files(self) -> list[str]:
        """At any depth."""
        return [path for entry in self.entries for path in (entry.files if isinstance(entry, Folder) else [entry])]

    @cached_property
    def examples(self) -> list[str]:
        """At any depth."""
        found: list[str] = []
        for entry in self.entries:
            found += entry.examples if isinstance(entry, Folder) else [entry] if self.medium.holds(entry) else []
        return found

    @cached_property
    def subfolders(self) -> "list[Folder]":
        return [entry for entry in self.entries if isinstance(entry, Folder)]

    @cached_property
    def children(self) -> "list[Folder]":
        """The subfolders that hold examples."""
        return [folder for folder in self.subfolders if folder.examples]
