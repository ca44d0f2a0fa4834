"""Signals of unequal length → rows of one length, in which each signal is followed by NaN."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from deepswarm_tf.errors import DataError
from deepswarm_tf.sources.examples import Examples, Kind
from deepswarm_tf.sources.rows import CHUNK_BYTES, Rows, stored
from deepswarm_tf.wording import counted, dimensions, some

# A flat array with NaN may also be a table with gaps. Those are not nearly all at the ends of long rows.
_FEWEST_STEPS, _FEWEST_LENGTHS, _AT_THE_ENDS = 16, 3, 0.9
_CHANNELS_FIRST = (
    "The signals differ in length along their last axis, which should be the channels. Put the steps first"
)


class Signals:
    """Arrays of (steps, channels), each perhaps followed by NaN."""

    def __init__(self, given: Rows | Sequence[np.ndarray], names: Sequence[Any] | None = None) -> None:
        self._given, self._names = given, names
        self.lengths = np.zeros(len(given), int)  # without the padding
        self.gaps = 0  # signals with NaN before their end
        channels, dtypes = set(), set()
        for position, signal in enumerate(self._each()):
            missing = np.isnan(signal)
            if missing.all(axis=0).any() or np.isinf(signal).any():
                raise DataError(
                    f"{self.name(position)} holds infinity, or a channel with no values. Fill it in, or remove it."
                )
            self.lengths[position] = length = len(signal) - missing.all(axis=1)[::-1].argmin()
            self.gaps += bool(missing[:length].any())
            channels.add(signal.shape[1])
            dtypes.add(signal.dtype)
        if len(channels) > 1 and len(set(self.lengths.tolist())) == 1:
            raise DataError(f"{_CHANNELS_FIRST}, as in [signal.T for signal in x].")
        if len(channels) > 1:
            raise DataError(
                f"The examples differ in shape, with {some(sorted(channels), 4)} along the last axis. Resize images "
                "to one shape, and give signals as (steps, channels), all with the same channels."
            )
        self.channels = channels.pop()
        self._dtype = np.result_type(np.float32, *dtypes)  # float32 may be too coarse until an offset is taken off

    def __len__(self) -> int:
        return len(self._given)

    def name(self, position: int) -> str:
        return f"The signal at index {position}" if self._names is None else f"Series '{self._names[position]}'"

    def _each(self) -> Iterator[np.ndarray]:
        given = self._given
        signals = (row for chunk in given.exact_chunks() for row in chunk) if isinstance(given, Rows) else given
        return (signal[:, None] if signal.ndim == 1 else signal for signal in signals)

    def batches(self, shape: tuple[int, ...], padded: bool) -> Iterator[np.ndarray]:
        """Arrays (n, *shape). A longer signal keeps its beginning, and a gap is bridged by a straight line."""
        steps, channels = shape
        if self.channels != channels:
            raise DataError(
                f"The signals have {counted(self.channels, 'channel')}, but the training examples are "
                f"{dimensions(shape)} (steps × channels). Give the same channels, along the last axis."
            )
        if not padded and (shortest := self.lengths.min()) < steps:
            raise DataError(
                f"{self.name(int(self.lengths.argmin()))} has {counted(shortest, 'step')}, but every training example "
                f"has {steps:,}. For a model that also takes shorter ones, train with data.signal_length={steps}."
            )
        size, signals = max(1, CHUNK_BYTES // (8 * steps * channels)), self._each()
        for start in range(0, len(self), size):
            lengths = self.lengths[start : start + size]
            batch = np.full((len(lengths), steps, channels), np.nan, self._dtype)
            for row, length, signal in zip(batch, lengths, signals, strict=False):
                row[:length] = (bridged(signal[:length]) if self.gaps else signal[:length])[:steps]
            yield batch

    def changes(self, steps: int) -> list[str]:
        """What `batches` does besides padding."""
        notes = [f"Bridged the gaps inside {counted(self.gaps, 'signal')} by straight lines"] if self.gaps else []
        if longer := int((self.lengths > steps).sum()):
            notes.append(
                f"Read only the first {steps:,} steps of {counted(longer, 'signal')}; the longest has "
                f"{self.lengths.max():,} (data.signal_length sets the model's length)"
            )
        return notes


def bridged(signal: np.ndarray) -> np.ndarray:
    steps, filled = np.arange(len(signal)), signal.copy()
    for channel in filled.T:
        if (gaps := np.isnan(channel)).any():
            channel[gaps] = np.interp(steps[gaps], steps[~gaps], channel[~gaps])
    return filled


def usual_length(lengths: Iterable[int]) -> int:
    """The longest that is no outlier. Every example costs as much as the model's length, however short it is."""
    ordered = np.sort(list(lengths))
    median, long = np.quantile(ordered, [0.5, 0.99], method="lower")
    return int(ordered[ordered <= min(1.25 * long, 10 * median)][-1])


def ragged(given: Any) -> Signals | None:
    """The signals in a list, or other sequence of objects, if they differ in shape."""
    is_sequence = isinstance(given, list | tuple) or (getattr(given, "ndim", 0) == 1 and given.dtype == object)
    if not is_sequence or not all(isinstance(each, list | tuple) or np.ndim(each) for each in given):
        return None
    try:
        if len({np.shape(each) for each in given}) < 2:
            return None
    except ValueError:  # uneven further in
        return None
    signals = [np.asarray(each) for each in given]
    return Signals(signals) if all(each.ndim < 3 and each.dtype.kind in "biuf" for each in signals) else None


def is_padded(rows: Rows, kind: Kind | None) -> bool:
    """Whether these are signals that end in NaN."""
    if kind not in (None, "signal") or len(rows.shape) not in (1, 2) or rows.first_not_finite() is None:
        return False
    width, lengths, with_nan, padded, across = rows.shape[0], set(), 0, 0, False
    for chunk in rows.chunks():
        missing = np.isnan(chunk).reshape(len(chunk), width, -1)
        missing = missing[missing.any(axis=(1, 2)) & ~missing.all(axis=(1, 2))]
        padding = missing.all(axis=2)[:, ::-1].argmin(axis=1)
        lengths.update((width - padding).tolist())
        with_nan, padded = with_nan + missing.sum(), padded + padding.sum() * missing.shape[2]
        across |= missing.shape[2] > width and bool(missing[:, :, -1].all(axis=1).any())
    if across and not padded:
        raise DataError(f"{_CHANNELS_FIRST}, with numpy.moveaxis(x, 1, -1).")
    if kind or len(rows.shape) == 2 or not padded:
        return bool(kind or padded)
    varied = len(lengths | {width}) >= _FEWEST_LENGTHS or width - min(lengths) >= _FEWEST_STEPS
    return bool(width >= _FEWEST_STEPS and varied and padded >= _AT_THE_ENDS * with_nan)


@dataclass
class SignalReader:
    """Brings every set of signals to one length, which the first set decides unless it is given."""

    cache: Path
    steps: int | None = None  # the user's setting
    shape: tuple[int, ...] | None = None
    padded: bool = False

    def rows(self, signals: Signals) -> Rows:
        if self.shape is None:
            self.shape = (self.steps or usual_length(signals.lengths), signals.channels)
            self.padded = bool(self.padded or self.steps or np.ptp(signals.lengths))
        return Rows.of(stored(signals.batches(self.shape, self.padded), self.cache))

    def read(self, signals: Signals, examples: Examples) -> Examples:
        """`examples`, with these signals as their inputs."""
        self.padded = True
        rows = self.rows(signals)
        return replace(examples, inputs=rows, kind="signal", notes=examples.notes + signals.changes(rows.shape[0]))
