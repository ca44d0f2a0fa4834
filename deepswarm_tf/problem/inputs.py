"""Whatever is given to predict for → the model's arrays, a piece at a time."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from deepswarm_tf.errors import DataError
from deepswarm_tf.problem.chunks import (
    Chunk,
    array_chunks,
    checked,
    feature_and_file_chunks,
    feature_chunks,
    file_chunks,
    files_under,
    is_tabular,
    listed_files,
    other_table,
    readable,
    series_chunk,
    signal_batches,
)
from deepswarm_tf.problem.codec import Codec
from deepswarm_tf.problem.encoding import numbers_of
from deepswarm_tf.sources import arrays, listings, streams
from deepswarm_tf.sources.files import FileReader, ImageReader, SoundReader
from deepswarm_tf.sources.frames import is_frame, is_series
from deepswarm_tf.sources.media import medium_of
from deepswarm_tf.sources.reader import existing_path
from deepswarm_tf.sources.rows import Rows
from deepswarm_tf.sources.signals import ragged
from deepswarm_tf.sources.suffixes import check_table_suffix
from deepswarm_tf.wording import some

_PIECE_BYTES = 128 << 20


def pieces(codec: Codec, inputs: Any) -> Iterator[Chunk]:
    """The chunks, joined into few that memory can hold, without the files' names and the identifiers."""
    held, size = list[Chunk](), 0
    for chunk in readable(chunks(codec, inputs)):
        if size > _PIECE_BYTES:
            yield _joined(held)
            held, size = [], 0
        held.append(chunk)
        size += chunk.inputs.nbytes
    yield _joined(held)


def _joined(held: list[Chunk]) -> Chunk:
    return Chunk(np.concatenate([chunk.inputs for chunk in held]), series=held[0].series, answering=held[0].answering)


def chunks(codec: Codec, inputs: Any) -> Iterator[Chunk]:
    """A long table comes as one chunk."""
    if streams.is_stream(inputs):
        return (chunk for batch in streams.stream_inputs(inputs) for chunk in chunks(codec, batch))
    if isinstance(inputs, str | os.PathLike):
        path = existing_path(inputs)
        if path.is_dir():
            return _folder_chunks(codec, os.path.expanduser(inputs))
        inputs = [os.path.expanduser(inputs)] if medium_of([path]) else _file_contents(path)
    if isinstance(inputs, Path) or is_frame(inputs) or (codec.table and is_series(inputs)):
        return _table_chunks(codec, inputs)
    if codec.kind == "signal" and not codec.table and (unequal := ragged(inputs)):
        return map(Chunk, signal_batches(codec, unequal))
    inputs = arrays.as_array(inputs, "inputs")
    if inputs.ndim == 1 and medium_of(inputs[:1]):
        return _file_chunks(codec, [os.fspath(file) for file in inputs.tolist()])
    return _table_chunks(codec, inputs) if is_tabular(codec, inputs) else array_chunks(codec, inputs)


def _table_chunks(codec: Codec, inputs: Any) -> Iterator[Chunk]:
    from deepswarm_tf.sources.tables import as_table

    if codec.table and codec.files:
        return feature_and_file_chunks(codec.table, inputs, as_table)
    if codec.table:
        return feature_chunks(codec, codec.table, inputs, as_table)
    if codec.series:
        return iter([series_chunk(codec, codec.series, inputs, as_table)])
    table = other_table(codec, inputs, as_table)
    if codec.listing or listings.file_columns(table):
        return _file_chunks(codec, *listed_files(codec, table))
    return map(Chunk, checked(codec, numbers_of(table, codec.size)))


def _folder_chunks(codec: Codec, folder: str) -> Iterator[Chunk]:
    if source := arrays.idx_source(Path(folder)):
        rows = (source.test or source.train).inputs
        assert isinstance(rows, Rows)
        return _table_chunks(codec, rows) if codec.table else map(Chunk, checked(codec, rows))
    return _file_chunks(codec, files_under(codec, folder))


def _file_chunks(codec: Codec, files: list[str], written: dict[str, str] | None = None) -> Iterator[Chunk]:
    if codec.table and codec.files:
        names = some(column.name for column in codec.table.columns)
        raise DataError(f"The model reads files beside other cells. Give a table with the columns {names}.")
    reader: FileReader
    if codec.sample_rate:
        reader = SoundReader(Path(), shape=codec.shape, rate=codec.sample_rate)
    else:
        reader = ImageReader(Path(), shape=codec.shape, crop=codec.crop, white_levels=codec.white_levels)
    return file_chunks(codec, files, written, reader.decode, reader.partial_note)


def _file_contents(path: Path) -> np.ndarray | Path:
    """The array in an idx or NumPy file; a table stays a path."""
    if arrays.IDX_NAME.fullmatch(path.name):
        return arrays.read_idx(path)
    if path.suffix.lower() == ".npy":
        return arrays.read_npy(path)
    if path.suffix.lower() != ".npz":
        check_table_suffix(path)
        return path
    found = {name.lower(): array for name, array in arrays.read_npz(path).items()}
    for name in ("x", "x_test", "x_train", *(found if len(found) == 1 else ())):
        if name in found:
            return found[name]
    raise DataError(f"{path} holds {some(found) or 'no arrays'}. Save the inputs as numpy.savez(file, x=inputs).")
