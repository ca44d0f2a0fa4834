"""Whether an example is an image, a signal or flat features."""

import math

import numpy as np

from deepswarm_tf.errors import DataError
from deepswarm_tf.sources.examples import Kind
from deepswarm_tf.sources.rows import Rows
from deepswarm_tf.wording import dimensions

SHORTEST_SIGNAL = 32
# Levels of `_smoothness`. Shuffled channels score about 0, speech spectrograms and photos 0.4 or more along both axes.
_UNORDERED, _ORDERED, _SMOOTH = 0.15, 0.25, 0.7
_SYMMETRIC_SKEW = 0.2  # log spectrograms of speech have a skewness of about -0.3


def understand(rows: Rows, kind: Kind | None) -> tuple[Kind, tuple[int, ...]]:
    """The kind, and the shape with a channel axis last. The shape is always a plain reshape of the example."""
    raw = rows.shape
    if len(raw) > 3 and kind != "flat":
        raise DataError(f"An example has shape {dimensions(raw)}; the most is height × width × channels.")
    kind = kind or _guess(rows)
    if kind == "flat":
        return kind, (math.prod(raw),)
    axes = 3 if kind == "image" else 2
    if len(raw) not in (axes - 1, axes):
        raise DataError(f"data.kind is {kind}, but an example has shape {dimensions(raw)}. Reshape the examples.")
    if len(raw) == axes and raw[0] == 1 and raw[-1] > 4:
        raw = raw[1:]  # one channel, written first
    return kind, (*raw, 1)[:axes]


def _guess(rows: Rows) -> Kind:
    raw = rows.shape
    if len(raw) < 2:
        return "signal" if raw and is_smooth(rows.sample()) else "flat"
    if len(raw) == 2:
        return _guess_matrix(rows) if min(raw) > 1 and max(raw) > 4 else "signal"
    first, middle, last = raw
    if first > 1 and last > 4 and (first <= 4 or 2 * first <= min(middle, last) or first < middle == last):
        raise _channels_first(raw, "image")
    return "image"


def _guess_matrix(rows: Rows) -> Kind:
    """An image is smooth along both axes; a signal is smooth along time only, since channels come in any order."""
    raw = rows.shape
    short, long = sorted(raw)
    sample = np.nan_to_num(rows.sample().astype(np.float64), posinf=0, neginf=0)
    centred = sample - sample.mean(axis=0)
    spread = centred.std(axis=0)
    scores = np.divide(centred, spread, out=np.zeros_like(centred), where=spread > 1e-9 * np.abs(sample).max(axis=0))
    down, across = _smoothness(scores, 1), _smoothness(scores, 2)
    # A waveform swings as far below zero as above. Pixels and spectra, even standardised, are mostly skewed.
    swings = 0.1 < (sample < 0).mean() < 0.9 and abs((scores**3).mean()) < _SYMMETRIC_SKEW
    elongated = long > 2 * short
    enough = _ORDERED if swings and elongated else _SMOOTH
    time_first, time_last = down > enough and across < _UNORDERED, across > enough and down < _UNORDERED
    # Unlike the bands of a spectrogram, each channel of a waveform averages about zero over time.
    zero_mean = (sample.mean(axis=1 + raw.index(long)) ** 2).mean() < 0.1 * (sample**2).mean()

    if short < 5 or (elongated and short < 28):  # too narrow for a usual image
        if raw[0] > raw[1]:
            if time_last and short >= 8:
                raise _channels_first(raw, "signal")
            return "signal"
        if short >= 16 and down > _ORDERED and across > _ORDERED and not (swings and zero_mean):
            return "image"  # a spectrogram with few bands
        if down > _ORDERED and across < _UNORDERED and short >= 5:
            return "signal"
        raise _channels_first(raw, "signal")
    is_bytes = rows.store.dtype == np.uint8
    if not elongated and (is_bytes or (short == long and sample.min() >= 0)):
        return "image"
    if time_first and raw[0] > raw[1] and not is_bytes:
        return "signal"
    like_waveform = swings and (zero_mean or down < _UNORDERED or across < _UNORDERED)
    if time_first or time_last or (elongated and like_waveform):
        raise DataError(
            f"An example has shape {dimensions(raw)}, which could be a grey image or a signal. Set data.kind to "
            f"image, or to signal for {raw[0]} steps of {raw[1]} channels. If it is a signal with channels first, "
            "also put them last with numpy.moveaxis(x, 1, -1)."
        )
    return "image"


def _smoothness(scores: np.ndarray, axis: int) -> float:
    """One less half the von Neumann ratio: near 1 if neighbours are alike, and near 0 if their order is arbitrary.

    NaN, which is above and below no threshold, if nothing varies along the axis.
    """
    variance = scores.var(axis=axis, ddof=1).mean()
    return float(1 - (np.diff(scores, axis=axis) ** 2).mean() / (2 * variance)) if variance > 1e-12 else math.nan


def _channels_first(raw: tuple[int, ...], kind: Kind) -> DataError:
    return DataError(
        f"An example has shape {dimensions(raw)}, which looks like channels first. Put them last with "
        f"numpy.moveaxis(x, 1, -1); or, if they are last already, set data.kind to {kind}."
    )


def is_smooth(matrix: np.ndarray) -> bool:
    """Whether each column closely follows the one before, as samples of a signal do and features do not."""
    if matrix.shape[1] < SHORTEST_SIGNAL or len(matrix) < 8 or not np.isfinite(matrix).all():
        return False
    centred = matrix - matrix.mean(axis=0, dtype=np.float64)
    centred /= np.maximum(centred.std(axis=0), 1e-30)
    neighbours = np.median((centred[:, 1:] * centred[:, :-1]).mean(axis=0))
    distant = np.median((centred * np.roll(centred, matrix.shape[1] // 3, axis=1)).mean(axis=0))
    # Features that all follow one common factor are as close to distant columns as to their neighbours.
    return bool(neighbours > 0.8 and 1 - distant > 2 * (1 - neighbours))


def white_level(sample: np.ndarray) -> float | None:
    """The value of white in these pixels, if they are on one of the two scales that an image file can be put on."""
    low, high = sample.min(), sample.max()
    return None if low < 0 else 1.0 if 0.5 < high <= 1 else 255.0 if 127 < high <= 255 else None
