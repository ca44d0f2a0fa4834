"""`tf.data`, `PyDataset` and generators, read once."""

import sys
import time
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from deepswarm_tf.errors import DataError
from deepswarm_tf.sources.arrays import as_array, as_rows
from deepswarm_tf.sources.examples import Examples
from deepswarm_tf.sources.rows import Rows, stored

# A stream of unknown length is taken for endless after this long, or this much.
PATIENCE_SECONDS, PATIENCE_BYTES = 5.0, 1 << 30
_OPENING_ITEMS = 8
_ASK_LENGTH = "Say how many examples to take, as in Dataset(examples, length=50_000)."


def _is_tf_data(source: Any) -> bool:
    return hasattr(source, "as_numpy_iterator") and hasattr(source, "cardinality")


def _is_py_dataset(source: Any) -> bool:
    return "keras" in sys.modules and isinstance(source, sys.modules["keras"].utils.PyDataset)


def is_stream(source: Any) -> bool:
    return isinstance(source, Iterator) or _is_tf_data(source) or _is_py_dataset(source)


def _items(source: Any, length: int | None) -> Iterator[Any]:
    """What the stream yields. Without a length, one that may be endless is given up on."""
    if _is_tf_data(source):
        cardinality = int(source.cardinality())
        items, finite, endless = source.as_numpy_iterator(), cardinality >= 0, cardinality == -1
    elif _is_py_dataset(source):
        endless = source.num_batches is None
        items = map(source.__getitem__, range(sys.maxsize if endless else source.num_batches))
        finite = not endless
    else:
        items, finite, endless = source, False, False
    if endless and length is None:
        raise DataError(f"The data repeats without end. {_ASK_LENGTH}")
    size, started = 0, 0.0
    for item in items:
        yield item
        started = started or time.monotonic()
        size += getattr(item[0] if isinstance(item, tuple) else item, "nbytes", 0)
        if not (finite or length) and (time.monotonic() - started > PATIENCE_SECONDS or size > PATIENCE_BYTES):
            raise DataError(f"The data has not come to an end, and may be endless. {_ASK_LENGTH}")


def stream_inputs(source: Any) -> Iterator[np.ndarray]:
    """Each example or batch, without its labels."""
    for item in _items(source, None):
        yield as_array(item[0] if isinstance(item, tuple) else item, "streamed examples")


def _copied(item: Any) -> list[np.ndarray]:
    """The item's parts, each as a batch of one. They are copies, since a generator may refill its buffers."""
    if not isinstance(item, tuple | list) or len(item) not in (2, 3) or isinstance(item[0], dict | tuple):
        raise DataError("A stream should yield (inputs, labels) or (inputs, labels, weights), each one array.")
    return [as_array([part], "streamed examples") for part in item]


def _are_batches(opening: list[list[np.ndarray]]) -> bool:
    x, y = opening[0][:2]
    if x.ndim < 3 or y.ndim < 2 or x.shape[1] != y.shape[1]:
        return False
    # An example's first axis may be as long as its one-hot label by chance.
    one_hot = (
        y.ndim == 2
        and y.size > 2
        and y.dtype.kind in "biuf"
        and all(np.count_nonzero(y) == 1 == y.max() for _, y, *_ in opening)
    )
    return not one_hot


def _batches(source: Any, length: int | None) -> Iterator[list[np.ndarray]]:
    """Batches of up to `length` examples in all, with the inputs as they are stored."""
    items = map(_copied, _items(source, length))
    opening = list(islice(items, _OPENING_ITEMS))
    if not opening:
        raise DataError("The stream gave no examples. A generator can be read only once: make a new one.")
    batched, form, count = _are_batches(opening), None, 0
    for item in chain(opening, items):
        batch = [np.atleast_1d(part[0]) for part in item] if batched else item
        shapes = [part.shape[1:] for part in batch]
        form = form or shapes
        if shapes != form or len({len(part) for part in batch}) > 1:
            raise DataError(f"The streamed examples differ in shape: {form}, then {shapes}. Bring them to one shape.")
        x, *rest = (part[: None if length is None else length - count] for part in batch)
        rows = as_rows(x, "streamed examples")
        is_precise = x.dtype in (np.float64, np.int64, np.int32) and x.ndim < 4  # it may have a large offset
        yield [np.ascontiguousarray(x, np.float64) if is_precise else rows.take(slice(None)), *rest]
        count += len(x)
        if count == length:
            return


def read_stream(source: Any, length: int | None, cache: Path, *, keep_order: bool) -> Examples:
    others: list[list[np.ndarray]] = []

    def inputs() -> Iterator[np.ndarray]:
        for x, *rest in _batches(source, length):
            others.append(rest)
            yield x

    rows = Rows.of(stored(inputs(), cache))
    labels, *weights = (np.concatenate(column) for column in zip(*others, strict=True))
    order = np.arange(len(rows))
    if not keep_order:
        # A stream may shuffle itself. Sorted by content it is the same data each time, and so can be resumed.
        order = np.lexsort([*labels.reshape(len(rows), -1).T, rows.hashes()])
    notes = [f"Took the first {length:,} examples of the stream"] if len(rows) == length else []
    weight = weights[0][order] if weights else None
    return Examples(rows.select(order), labels[order], weights=weight, positions=order, notes=notes)
