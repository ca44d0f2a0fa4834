"""Columns of images or sounds beside others: decoding them, and keeping each file's copies together."""

from dataclasses import replace

import numpy as np

from deepswarm_tf.problem.columns import FileCode
from deepswarm_tf.problem.near_copies import near_copies
from deepswarm_tf.problem.splits import Structure, joined
from deepswarm_tf.sources import listings
from deepswarm_tf.sources.examples import Examples, FileCells
from deepswarm_tf.sources.files import FileReader, ImageReader, SoundReader
from deepswarm_tf.sources.media import SOUNDS, medium_of
from deepswarm_tf.sources.rows import Rows
from deepswarm_tf.sources.tables import as_table
from deepswarm_tf.wording import counted

_PLACEHOLDER_SHARE = 0.05  # a file that more of the rows name is a category, and new rows will name it too


class FileColumns:
    """Reads the same columns of every table. The first table decides whatever the `saved` codes do not."""

    def __init__(self, saved: dict[str, FileCode | None], images: ImageReader, sounds: SoundReader) -> None:
        self._images, self._sounds = images, sounds
        self._readers = {name: code and self._reader_like(code) for name, code in saved.items()}

    @property
    def codes(self) -> dict[str, FileCode]:
        return {
            name: FileCode(reader.shape, getattr(reader, "rate", None), getattr(reader, "white_levels", None))
            for name, reader in self._readers.items()
            if reader
        }

    def read(self, examples: Examples) -> Examples:
        """Each name gives way to its file's digest, so that rows are told apart by what their files hold."""
        table, files, notes = as_table(examples.inputs), {}, list(examples.notes)
        frame = table.frame.copy()
        for name in self._readers:
            cells = files[name] = self._decoded(name, listings.paths_or_gaps(table, table.find(name)), notes)
            if gaps := int((cells.positions < 0).sum()):
                notes.append(
                    f"{table.title} has no file in '{name}' for {counted(gaps, 'row')}, where the other cells count"
                )
            digests = np.array([*(f"file{digest:x}" for digest in cells.digests.tolist()), ""], object)
            frame[table.find(name)] = digests[cells.positions]
        return replace(examples, inputs=replace(table, frame=frame), files=files, notes=notes)

    def _decoded(self, name: str, paths: list[str], notes: list[str]) -> FileCells:
        distinct, positions = list(dict.fromkeys(filter(None, paths))), np.full(len(paths), -1)
        blank = self._sounds if medium_of(distinct) == SOUNDS else self._images
        reader = self._readers[name] = self._readers[name] or replace(blank)
        if not distinct:
            return FileCells(Rows.of(np.empty((0, *reader.shape))), np.arange(0), positions)
        read = reader.read(distinct, Examples.unread(np.zeros(len(distinct))))
        assert isinstance(read.inputs, Rows) and read.file_digests is not None
        places = {distinct[place]: position for position, place in enumerate(read.places.tolist())}
        positions[:] = [places.get(path, -1) for path in paths]
        notes += read.notes
        return FileCells(read.inputs, read.file_digests, positions)

    def _reader_like(self, code: FileCode) -> FileReader:
        if code.sample_rate:
            return replace(self._sounds, shape=code.shape, rate=code.sample_rate)
        return replace(self._images, shape=code.shape, crop=False, white_levels=code.white_levels)


def with_copies_together(structure: Structure, files: dict[str, FileCells], labels: np.ndarray) -> Structure:
    """Rows with the same file, or with near-identical images, join one group. `labels` are coded."""
    groups = before = np.arange(len(labels)) if structure.groups is None else structure.groups
    for cells in files.values():
        has_file, same = cells.positions >= 0, np.unique(cells.digests, return_inverse=True)[1]
        if len(cells.decoded.shape) == 3:
            classes = np.zeros(len(same), int)
            classes[cells.positions[has_file]] = labels[has_file] if labels.ndim == 1 else 0
            same = joined(same, near_copies(cells.decoded, classes))
        by_row = same[cells.positions]
        is_tied = has_file & (np.bincount(by_row, has_file)[by_row] <= max(2, _PLACEHOLDER_SHARE * len(labels)))
        groups = joined(groups, np.where(is_tied, by_row, len(same) + np.arange(len(labels))))
    if len(np.unique(groups)) == len(np.unique(before)):
        return structure
    reasons = filter(None, (structure.found_in, "a file and its copies on one side"))
    return structure._replace(groups=groups, found_in=", ".join(reasons))
