"""Recordings with a label on each row, cut into windows. A window answers for the row at its centre."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from deepswarm_tf.errors import DataError
from deepswarm_tf.problem.series import Recordings
from deepswarm_tf.sources.rows import CHUNK_BYTES
from deepswarm_tf.sources.signals import bridged

_SHORTEST, _USUAL, _LONGEST = 8, 64, 256
_BLOCKS, _WINDOWS_IN_BLOCK = 40, 6


def usual_window(lengths: np.ndarray, changes: int) -> int:
    """Half as long as a label lasts, so that most windows lie within one. Amounts change at every row."""
    lasts = lengths.sum() / (changes + len(lengths))
    window = _USUAL if lasts < _SHORTEST / 2 else np.clip(lasts / 2, _SHORTEST, _LONGEST)
    return max(2, int(min(window, np.median(lengths) / 2)))


def blocks(bounds: np.ndarray, window: int, changes: np.ndarray) -> list[tuple[int, int]]:
    """Stretches that a split can deal out, with a window's length left unused between neighbours.

    Where it can, a block ends at one of the `changes` of label, since one bout of an activity is alike throughout.
    """
    size, found = max(_WINDOWS_IN_BLOCK * window, bounds[-1] // _BLOCKS), []
    for start, end in pairwise(bounds.tolist()):
        while end - start >= 1.5 * size:
            near = changes[slice(*np.searchsorted(changes, [start + 0.7 * size, start + 1.3 * size]))]
            cut = int(near[np.abs(near - start - size).argmin()]) if len(near) else start + size
            found.append((start, cut - window // 2))
            start = cut - window // 2 + window
        found.append((start, end))
    return found


def starts_within(spans: list[tuple[int, int]], window: int) -> tuple[np.ndarray, np.ndarray]:
    """Where each window starts, and the number of its span. They overlap by half."""
    starts = [np.arange(start, end - window + 1, window // 2) for start, end in spans]
    return np.concatenate(starts), np.repeat(np.arange(len(spans)), list(map(len, starts)))


def covering(recordings: Recordings, window: int) -> tuple[np.ndarray, np.ndarray]:
    """Windows over every row: where each starts, and for each row of the table the one with the nearest centre."""
    starts, nearest, count = [], np.empty(len(recordings.rows), int), 0
    for start, end in pairwise(recordings.bounds.tolist()):
        last = max(start, end - window)
        own = np.append(np.arange(start, last, max(1, window // 4)), last)
        midways = (own[1:] + own[:-1]) / 2 + window // 2
        nearest[recordings.rows[start:end]] = count + np.searchsorted(midways, np.arange(start, end))
        starts.append(own)
        count += len(own)
    return np.concatenate(starts), nearest


def cut(recordings: Recordings, starts: np.ndarray, window: int) -> Iterator[np.ndarray]:
    """Arrays (n, window, channels). A recording that is too short repeats its last row."""
    values, series = recordings.values, recordings.series[starts]
    if np.isnan(values).any():
        values = values.copy()
        for number in np.unique(series):
            span = slice(*recordings.bounds[number : number + 2])
            if np.isnan(values[span]).all(axis=0).any():
                name = f"Series '{recordings.names[number]}'" if recordings.keys else recordings.table.title
                raise DataError(f"{name} has a channel with no values. Fill it in, or remove it.")
            values[span] = bridged(values[span])
    lasts, size = recordings.bounds[series + 1] - 1, max(1, CHUNK_BYTES // (window * values[0].nbytes))
    for first in range(0, len(starts), size):
        batch = slice(first, first + size)
        yield values[np.minimum(starts[batch, None] + np.arange(window), lasts[batch, None])]


def gap_notes(recordings: Recordings) -> list[str]:
    gaps = int(np.isnan(recordings.values).sum())
    return [f"Bridged the gaps in the channels by straight lines: {gaps:,} empty cells"] if gaps else []
