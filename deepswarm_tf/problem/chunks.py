"""Arrays, tables and decoded files → the model's arrays. An export's predict.py runs this too, with only NumPy."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from deepswarm_tf.errors import DataError, DataWarning
from deepswarm_tf.problem import windows
from deepswarm_tf.problem.columns import FileCode, TableCode
from deepswarm_tf.problem.encoding import encode_table, identifiers_of
from deepswarm_tf.problem.plain_codec import PlainCodec
from deepswarm_tf.problem.series import Recordings, SeriesCode
from deepswarm_tf.sources import listings
from deepswarm_tf.sources.arrays import as_array, as_rows
from deepswarm_tf.sources.decoding import Decoded
from deepswarm_tf.sources.frames import with_index_as_columns
from deepswarm_tf.sources.images import decode_images, multipage_note
from deepswarm_tf.sources.media import IMAGES, SOUNDS, medium_of
from deepswarm_tf.sources.plain_reader import TableReader, table_to_predict
from deepswarm_tf.sources.plain_table import PlainTable
from deepswarm_tf.sources.rows import Rows
from deepswarm_tf.sources.signals import Signals
from deepswarm_tf.sources.sounds import cut_note, decode_sounds
from deepswarm_tf.sources.tree import Folder
from deepswarm_tf.wording import some

FILES_AT_ONCE = 64


class Chunk(NamedTuple):
    inputs: np.ndarray
    files: list[str] | None = None
    unreadable: tuple[str, ...] = ()
    identifiers: dict[str, list[str]] | None = None  # a table's columns that say which row is which
    series: dict[str, list[Any]] | None = None  # the columns that name each input, if it is a whole series
    answering: np.ndarray | None = None  # for each row of a recording, the window that answers for it

    def spread(self, answers: np.ndarray) -> np.ndarray:
        """From an answer for each of `inputs` to one for each thing that the user gave."""
        return answers if self.answering is None else answers[self.answering]


def readable(chunks: Iterable[Chunk]) -> Iterator[Chunk]:
    """The same chunks. There must be some, and none may leave a file out."""
    chunk = None
    for chunk in chunks:
        if chunk.unreadable:
            raise nothing_read(chunk.unreadable)
        yield chunk
    if chunk is None:
        raise nothing_read(())


def nothing_read(unreadable: Sequence[str]) -> DataError:
    if unreadable:
        return DataError(f"Cannot read {some(unreadable)}. Remove or replace such files.")
    return DataError("There are no inputs to predict for.")


def warn_of(notes: Iterable[str]) -> None:
    for note in notes:
        warnings.warn(note, DataWarning, stacklevel=2)


def checked(codec: PlainCodec, inputs: Rows | np.ndarray) -> Iterator[np.ndarray]:
    return codec.like_training(codec.array_rows(inputs, "given"), "given").chunks()


def is_tabular(codec: PlainCodec, array: np.ndarray) -> bool:
    """Whether the array stands for a table, with the columns in the order of training."""
    return bool(codec.table or (codec.series and codec.series.window and array.ndim < 3))


def array_chunks(codec: PlainCodec, array: np.ndarray) -> Iterator[Chunk]:
    if not codec.padded or array.ndim > 3:
        return map(Chunk, checked(codec, array))
    array = as_array(array.tolist(), "inputs") if array.dtype == object else array
    is_single = array.ndim == 1 or (array.ndim == 2 and (codec.shape[1] > 1 or array.shape[1] == 1))
    return map(Chunk, signal_batches(codec, Signals(as_rows(array[None] if is_single else array, "inputs"))))


def signal_batches(codec: PlainCodec, signals: Signals) -> Iterator[np.ndarray]:
    batches = np.concatenate(list(signals.batches(codec.shape, codec.padded)))
    warn_of(signals.changes(codec.shape[0]))
    return checked(codec, batches)


def feature_chunks(codec: PlainCodec, code: TableCode, inputs: Any, read: TableReader) -> Iterator[Chunk]:
    table = _table_for(code, inputs, read)
    return _identified(code, table, Rows.of(encode_table(code, table, warn=True)).reshape(codec.shape).chunks())


def feature_and_file_chunks(code: TableCode, inputs: Any, read: TableReader) -> Iterator[Chunk]:
    """Each row's features, and then the values of its files."""
    table = _table_for(code, inputs, read)
    features = encode_table(code, table, warn=True)
    paths = {name: listings.paths_or_gaps(table, table.find(name)) for name in code.files}
    batches = (
        np.hstack([features[rows], *(_values_of(file, paths[name][rows]) for name, file in code.files.items())])
        for rows in (slice(start, start + FILES_AT_ONCE) for start in range(0, len(table), FILES_AT_ONCE))
    )
    return _identified(code, table, batches)


def _table_for(code: TableCode, inputs: Any, read: TableReader) -> PlainTable:
    table = table_to_predict(read, inputs, [column.name for column in code.columns], code.format, code.header)
    warn_of(table.notes)
    return table


def _identified(code: TableCode, table: PlainTable, batches: Iterable[np.ndarray]) -> Iterator[Chunk]:
    identifiers, start = identifiers_of(code, table), 0
    for batch in batches:
        end = start + len(batch)
        yield Chunk(batch, identifiers={name: cells[start:end] for name, cells in identifiers.items()})
        start = end


def _values_of(code: FileCode, paths: Sequence[str]) -> np.ndarray:
    """A row for each path, of zeros where that is empty."""
    values, named = np.zeros((len(paths), code.size), np.float32), list(filter(None, paths))
    if code.sample_rate:
        decoded = decode_sounds(code.shape[0], code.sample_rate, named)
        warn_of([cut_note(decoded.partial, code.shape[0] / code.sample_rate)] if decoded.partial else [])
    else:
        decoded = decode_images(code.shape, False, code.white_levels, named)
        warn_of([multipage_note(decoded.partial)] if decoded.partial else [])
    if decoded.failures:
        failures = some(f"{path} ({cause})" for path, cause in decoded.failures.items())
        raise DataError(f"Cannot read {failures}. Replace such files, or empty their cells to predict without them.")
    values[list(map(bool, paths))] = decoded.examples.reshape(-1, code.size)
    return values


def series_chunk(codec: PlainCodec, code: SeriesCode, inputs: Any, read: TableReader) -> Chunk:
    table = table_to_predict(read, with_index_as_columns(inputs), code.channels, code.format, code.header)
    warn_of(table.notes)
    table = table.without_empty_rows()
    recordings = Recordings(table, code)
    if not code.window:
        firsts = recordings.rows[recordings.bounds[:-1]]
        names = {key: table.cells(key).at(firsts) for key in recordings.keys}
        return Chunk(np.concatenate(list(signal_batches(codec, recordings.signals()))), series=names)
    starts, answering = windows.covering(recordings, code.window)
    cut = np.concatenate(list(windows.cut(recordings, starts, code.window)))
    warn_of(windows.gap_notes(recordings))
    if short := int((np.diff(recordings.bounds) < code.window).sum()):
        warn_of(
            [f"{short:,} series are shorter than the window of {code.window} rows, so their last rows are repeated"]
        )
    identifiers = {name: table.as_written(name) for name in filter(None, (*recordings.keys, recordings.step))}
    return Chunk(np.concatenate(list(checked(codec, cut))), identifiers=identifiers, answering=answering)


def other_table(codec: PlainCodec, inputs: Any, read: TableReader) -> PlainTable:
    """For a model that did not learn from a table's cells: this one lists files, or holds an array."""
    names, form = ([codec.listing.column], codec.listing.format) if codec.listing else ([], None)
    table = table_to_predict(read, inputs, names, form)
    warn_of(table.notes)
    return table


def listed_files(codec: PlainCodec, table: PlainTable) -> tuple[list[str], dict[str, str]]:
    """The paths, and each one's name as the table gives it."""
    table = table.without_empty_rows()
    column = listings.column_of(table, codec.listing)
    paths = listings.paths_in(table, column)
    return paths, dict(zip(paths, map(str.strip, table.as_written(column)), strict=True))


def files_under(codec: PlainCodec, folder: str) -> list[str]:
    medium = SOUNDS if codec.sample_rate else IMAGES
    if not (found := Folder.scan(folder).holding(medium).examples):
        raise DataError(f"{os.path.abspath(folder)} holds no {medium.noun} files.")
    return found


def file_chunks(
    codec: PlainCodec,
    files: list[str],
    written: dict[str, str] | None,
    decode: Callable[[Sequence[str]], Iterable[Decoded]],
    partial_note: Callable[[Sequence[str]], str],
) -> Iterator[Chunk]:
    """`written` has each file's name as the user's table gives it."""
    if not codec.sample_rate and medium_of(files) == SOUNDS:
        raise DataError("The model was not trained on sound files, so it cannot take them. Give what it trained on.")
    scale, in_part = 1 if codec.sample_rate else codec.file_scale(), []
    for batch in decode(files):
        in_part += batch.partial
        names = [written[path] if written else path for path in batch.paths if path not in batch.failures]
        examples = batch.examples if scale == 1 else batch.examples * scale
        yield Chunk(examples, names, tuple(f"{path} ({cause})" for path, cause in batch.failures.items()))
    warn_of([partial_note(in_part)] if in_part else [])
