"""Changing a waveform's rate as `scipy.signal.resample_poly` does, since an export's predict.py has no SciPy."""

import math
from functools import lru_cache

import numpy as np

_ZERO_CROSSINGS, _KAISER_BETA = 10, 5.0  # SciPy's, which earlier runs were trained with


@lru_cache(maxsize=8)
def _phases(up: int, down: int) -> np.ndarray:
    """A low-pass filter, as (up, taps): row `p` holds every `up`th tap from the `p`th, reversed."""
    half = _ZERO_CROSSINGS * max(up, down)
    taps = np.sinc(np.arange(-half, half + 1) / max(up, down)) * np.kaiser(2 * half + 1, _KAISER_BETA)
    taps = np.pad(taps * up / taps.sum(), (0, -len(taps) % up))
    return np.ascontiguousarray(taps.reshape(-1, up).T[:, ::-1], np.float32)


def resampled(wave: np.ndarray, rate: int, new_rate: int) -> np.ndarray:
    """As if `up - 1` zeros followed each sample, the result were filtered, and every `down`th value were kept."""
    up, down = (each // math.gcd(rate, new_rate) for each in (new_rate, rate))
    phases, half = _phases(up, down), _ZERO_CROSSINGS * max(up, down)
    width = phases.shape[1]
    ending_at = np.lib.stride_tricks.sliding_window_view(np.pad(wave, (width - 1, width)), width)
    result = np.empty(-(-len(wave) * up // down), np.float32)
    for first in range(min(up, len(result))):
        sample, phase = divmod(first * down + half, up)
        alike = result[first::up]  # these meet the same taps
        alike[:] = np.einsum("ij,j->i", ending_at[sample::down][: len(alike)], phases[phase])
    return result
