"""Predictions beside the names of their inputs: as CSV, or for pandas."""

import csv
import re
from collections.abc import Callable, Iterable
from typing import Any, TextIO

import numpy as np

from deepswarm_tf.problem.chunks import Chunk, nothing_read
from deepswarm_tf.problem.codec import Codec
from deepswarm_tf.problem.inputs import chunks
from deepswarm_tf.problem.plain_codec import PlainCodec

_OUTPUTS_AT_ONCE = 10_000_000
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_WHOLE = re.compile(r"0|[1-9][0-9]{0,17}")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE)


def safe_cell(text: Any) -> Any:
    """Text that a spreadsheet would run gets an apostrophe in front. Anything else is returned as it is."""
    return f"'{text}" if isinstance(text, str) and _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


def by_name(answers: np.ndarray, series: dict[str, list[Any]], targets: tuple[str, ...]) -> Any:
    """A pandas Series, or a DataFrame for several outputs."""
    import pandas as pd

    keys = pd.DataFrame({key: _as_pandas_reads(names) for key, names in series.items()})
    index = keys.set_index(list(series)).index
    if answers.ndim == 1:
        return pd.Series(answers, index, name=targets[0] if targets else None)
    return pd.DataFrame(answers, index, list(targets) or None)


def _as_pandas_reads(names: list[Any]) -> list[Any]:
    is_whole = all(isinstance(name, str) and _WHOLE.fullmatch(name) for name in names)
    return list(map(int, names)) if is_whole else names


def write_predictions(
    codec: Codec, inputs: Any, predict: Callable[[np.ndarray], np.ndarray], stream: TextIO
) -> list[str]:
    return write_chunks(codec, chunks(codec, inputs), predict, stream)


def write_chunks(
    codec: PlainCodec, given: Iterable[Chunk], predict: Callable[[np.ndarray], np.ndarray], stream: TextIO
) -> list[str]:
    """Write a row for each input, and return the files that could not be read, each with its cause."""
    writer = csv.writer(stream, lineterminator="\n")
    written = 0
    unreadable: list[str] = []
    for chunk in given:
        unreadable += chunk.unreadable
        if not len(chunk.inputs):
            continue
        keys = _keys(chunk, written, _headings(codec))
        if not written:
            writer.writerow(map(safe_cell, [*keys, *_headings(codec)]))
        pieces = np.array_split(chunk.inputs, 1 + len(chunk.inputs) * codec.labels.outputs // _OUTPUTS_AT_ONCE)
        outputs = (row for piece in pieces for row in codec.labels.in_units(np.asarray(predict(piece), np.float32)))
        answers: Iterable[list[Any]] = ([*_label_cells(codec, row), *map(str, row)] for row in outputs)
        if chunk.answering is not None:
            answers = map(list(answers).__getitem__, chunk.answering)
        for answer, *cells in zip(answers, *keys.values(), strict=True):
            writer.writerow([*map(safe_cell, cells), *answer])
            written += 1
    if not written:
        raise nothing_read(unreadable)
    return unreadable


def _keys(chunk: Chunk, written: int, headings: list[str]) -> dict[str, Iterable[Any]]:
    """The columns that say which input each answer is for."""
    count = len(chunk.inputs if chunk.answering is None else chunk.answering)
    ours: dict[str, Iterable[Any]] = (
        {"file": chunk.files} if chunk.files else {"row": range(written + 1, written + 1 + count)}
    )
    ours, theirs = ({}, chunk.series) if chunk.series else (ours, chunk.identifiers or {})
    return ours | {f"input_{name}" if name in (*ours, *headings) else name: cells for name, cells in theirs.items()}


def _headings(codec: PlainCodec) -> list[str]:
    if codec.classes is None:
        return codec.output_names
    return ["label", *(f"probability_{name}" for name in codec.output_names)]


def _label_cells(codec: PlainCodec, outputs: np.ndarray) -> list[Any]:
    if codec.classes is None:
        return []
    if codec.labels.task == "classification":
        return [safe_cell(codec.classes[codec.labels.choose(outputs[None])[0]])]
    return [safe_cell("|".join(str(codec.classes[position]) for position in np.flatnonzero(outputs >= 0.5)))]
