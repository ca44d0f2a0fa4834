"""Raw inputs → answers from an exported model. Each kind of data has its own reader, and predict.py gets just that."""

import argparse
import os
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from deepswarm_tf.errors import DataError, UserError
from deepswarm_tf.model.runtimes import Runner, model_digest
from deepswarm_tf.problem.chunks import (
    FILES_AT_ONCE,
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
from deepswarm_tf.problem.encoding import numbers_of
from deepswarm_tf.problem.plain_codec import PlainCodec
from deepswarm_tf.problem.predictions import write_chunks
from deepswarm_tf.sources.arrays import as_array, read_npy
from deepswarm_tf.sources.decoding import Decoded
from deepswarm_tf.sources.frames import is_frame
from deepswarm_tf.sources.images import decode_images, multipage_note
from deepswarm_tf.sources.media import medium_of
from deepswarm_tf.sources.plain_reader import as_plain_table
from deepswarm_tf.sources.reader import existing_path
from deepswarm_tf.sources.signals import ragged
from deepswarm_tf.sources.sounds import cut_note, decode_sounds


def _opened(rows: Any) -> Any:
    """The array in an .npy file, a `Path` for any other, and a list for an iterator."""
    if not isinstance(rows, str | os.PathLike):
        return list(rows) if isinstance(rows, Iterator) else rows
    path = existing_path(rows)
    return read_npy(path) if path.suffix.lower() == ".npy" else path


def _is_table(given: Any) -> bool:
    return is_frame(given) or (isinstance(given, Path) and given.is_file() and not medium_of([given]))


def _named_files(codec: PlainCodec, given: Any) -> list[str] | None:
    """From a folder, a file or a sequence of files. None for anything else."""
    if isinstance(given, Path) and given.is_dir():
        return files_under(codec, str(given))
    if _is_table(given):
        raise DataError("The model was not trained on a table. Give the files' paths in a list, or their folder.")
    given = [given] if isinstance(given, Path) else given
    is_names = isinstance(given, Iterable) and isinstance(next(iter(given), None), str | os.PathLike)
    return list(map(os.fspath, given)) if is_names else None


def _in_turn(decode: Callable[[Sequence[str]], Decoded], files: Sequence[str]) -> Iterator[Decoded]:
    return (decode(files[start : start + FILES_AT_ONCE]) for start in range(0, len(files), FILES_AT_ONCE))


def _numeric_chunks(codec: PlainCodec, given: Any) -> Iterable[Chunk]:
    if codec.kind == "signal" and (unequal := ragged(given)):
        return map(Chunk, signal_batches(codec, unequal))
    return array_chunks(codec, as_array(given, "inputs"))


def read_table_rows(codec: PlainCodec, given: Any) -> Iterable[Chunk]:
    assert codec.table
    return feature_chunks(codec, codec.table, given, as_plain_table)


def read_rows_with_files(codec: PlainCodec, given: Any) -> Iterable[Chunk]:
    assert codec.table
    return feature_and_file_chunks(codec.table, given, as_plain_table)


def read_long_table(codec: PlainCodec, given: Any) -> Iterable[Chunk]:
    assert codec.series
    if _is_table(given) or (not ragged(given) and is_tabular(codec, as_array(given, "inputs"))):
        return [series_chunk(codec, codec.series, given, as_plain_table)]
    return _numeric_chunks(codec, given)


def read_arrays(codec: PlainCodec, given: Any) -> Iterable[Chunk]:
    if _is_table(given):
        return map(Chunk, checked(codec, numbers_of(other_table(codec, given, as_plain_table), codec.size)))
    return _numeric_chunks(codec, given)


def read_images(codec: PlainCodec, given: Any, written: dict[str, str] | None = None) -> Iterable[Chunk]:
    if not (files := _named_files(codec, given)):
        return map(Chunk, checked(codec, as_array(given, "inputs")))
    decode = partial(decode_images, codec.shape, codec.crop, codec.white_levels)
    return file_chunks(codec, files, written, partial(_in_turn, decode), multipage_note)


def read_sounds(codec: PlainCodec, given: Any, written: dict[str, str] | None = None) -> Iterable[Chunk]:
    if not (files := _named_files(codec, given)):
        return _numeric_chunks(codec, given)
    assert codec.sample_rate
    decode = partial(decode_sounds, codec.shape[0], codec.sample_rate)
    note = partial(cut_note, seconds=codec.shape[0] / codec.sample_rate)
    return file_chunks(codec, files, written, partial(_in_turn, decode), note)


def _listed(codec: PlainCodec, given: Any) -> tuple[Any, dict[str, str] | None]:
    return listed_files(codec, other_table(codec, given, as_plain_table)) if _is_table(given) else (given, None)


def read_listed_images(codec: PlainCodec, given: Any) -> Iterable[Chunk]:
    return read_images(codec, *_listed(codec, given))


def read_listed_sounds(codec: PlainCodec, given: Any) -> Iterable[Chunk]:
    return read_sounds(codec, *_listed(codec, given))


@dataclass
class Predictor:
    codec: PlainCodec
    read: Callable[[PlainCodec, Any], Iterable[Chunk]]
    open_model: Callable[[Path], Runner]
    path: Path
    sha256: str
    shape: tuple[int, ...]  # of the model's input, which may lack the channel axis

    @cached_property
    def run(self) -> Runner:
        if not self.path.exists():
            raise UserError(f"There is no {self.path}. Keep the model in the folder of this script.")
        if (found := model_digest(self.path)) != self.sha256:
            raise UserError(
                f"{self.path} is not the model that this script was written for. Use the script that was exported "
                f"with it. If you changed the file on purpose, set MODEL_SHA256 to '{found}'."
            )
        run = self.open_model(self.path)
        return lambda inputs: run(inputs.reshape(-1, *self.shape))

    def outputs(self, rows: Any) -> np.ndarray:
        chunks = readable(self.read(self.codec, _opened(rows)))
        return np.concatenate([chunk.spread(self.run(chunk.inputs)) for chunk in chunks])

    def command(self) -> int:
        parser = argparse.ArgumentParser(description="Writes a CSV of predictions to standard output.")
        parser.add_argument("input", nargs="+", help="a CSV or .npy file, or image or sound files or their folder")
        names = parser.parse_args().input
        warnings.showwarning = lambda message, *_, **__: print(f"Warning: {message}", file=sys.stderr)
        sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
        try:
            if len(names) > 1 and not medium_of(names):
                raise DataError("Give one table, array or folder at a time.")
            chunks = self.read(self.codec, names if len(names) > 1 else _opened(names[0]))
            unreadable = write_chunks(self.codec, chunks, self.run, sys.stdout)
        except UserError as error:
            print(f"Error: {error}", file=sys.stderr)
            return 2
        for file in unreadable:
            print(f"Skipped {file}", file=sys.stderr)
        return 0
