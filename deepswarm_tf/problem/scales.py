"""Arrays in another unit than those of training. A model answers for them all the same, and is wrong."""

import warnings
from dataclasses import dataclass

import numpy as np

from deepswarm_tf.errors import DataError, DataWarning
from deepswarm_tf.problem.shapes import white_level
from deepswarm_tf.sources.rows import Rows
from deepswarm_tf.wording import counted

_FAR = 4  # times brighter or dimmer than anything in training
_MANY = 16  # examples; fewer may all be dark, or flat, by chance
_SOME_PIXELS, _MANY_PIXELS = 0.02, 0.2  # shares


@dataclass(frozen=True)
class Scale:
    """Rounded figures from a sample of the training arrays."""

    dimmest: float  # the least of the examples' largest magnitudes
    negative_share: float
    low: list[float]  # for each feature or channel, a whole range below the least value
    high: list[float]

    @classmethod
    def learn(cls, sample: np.ndarray) -> "Scale":
        values = sample.reshape(-1, sample.shape[-1])
        least, most = np.fmin.reduce(values).astype(np.float64), np.fmax.reduce(values).astype(np.float64)
        # What never varied, such as a rare flag, has no range of its own.
        margin = np.where(most > least, most - least, np.maximum(np.abs(most), np.median(most - least)))
        low, high = ([float(f"{value:.6g}") for value in end] for end in (least - margin, most + margin))
        return cls(float(f"{_peaks(sample).min():.3g}"), round(float((sample < 0).mean()), 3), low, high)


def _peaks(sample: np.ndarray) -> np.ndarray:
    return np.fmax.reduce(np.abs(sample).reshape(len(sample), -1), axis=1)


def refuse_other_pixels(
    sample: np.ndarray, role: str, white: float | None, brightest: float | None, scale: Scale | None
) -> None:
    found, low, high = white_level(sample), float(sample.min()), float(sample.max())
    are_many = len(sample) >= _MANY
    # Zeros and ones may be a nearly black image.
    if found and white not in (None, found) and not np.isin(sample, (0, 1)).all():
        raise DataError(
            f"The {role} images have pixels from 0 to {found:g}, but the training images have 0 to {white:g}. "
            f"{'Divide' if found == 255 else 'Multiply'} them by 255."
        )
    usual = np.median(np.abs(sample).mean(axis=(1, 2, 3)))
    if brightest and usual > _FAR * brightest:
        raise DataError(
            f"The {role} images have pixels of about {usual:g}, but those in training reach {brightest:g}. "
            "Scale them alike. Files of 16 bits are read divided by 257."
        )
    peak, trained_negative = max(-low, high), scale.negative_share if scale else 0.0 if white else None
    # Resampling can overshoot zero a little, and one photo can be taken in the dark.
    is_centred = trained_negative == 0 and (sample < -0.1 * peak).mean() > _SOME_PIXELS
    is_uncentred = are_many and low >= 0 and high > 0 and (trained_negative or 0) > _MANY_PIXELS
    is_shrunk = scale and 0 < peak < scale.dimmest / _FAR and (are_many or (peak < _FAR and (sample % 1).any()))
    if is_centred or is_uncentred or is_shrunk:
        how = (
            "have negative pixels too" if is_uncentred else "have no negative pixels" if is_centred else "are brighter"
        )
        raise DataError(
            f"The {role} images have pixels from {low:.3g} to {high:.3g}, but the training images {how}"
            f"{f', and reach {brightest:g}' if brightest else ''}. Give them on the scale that training got: the "
            "model standardises them itself."
        )


def warn_of_far_values(rows: Rows, scale: Scale) -> None:
    """For signals and flat features, where a value far out may be what the model is there to find."""
    count, peak, by_column = 0, 0.0, np.zeros(len(scale.low), int)
    for chunk in rows.chunks():
        values = chunk.reshape(len(chunk), -1, len(scale.low))
        is_far = (np.fmin.reduce(values, axis=1) < scale.low) | (np.fmax.reduce(values, axis=1) > scale.high)
        count, by_column = count + int(is_far.any(axis=1).sum()), by_column + is_far.sum(axis=0)
        peak = max(peak, float(_peaks(chunk).max()))
    if count:
        where = f"{'feature' if len(rows.shape) == 1 else 'channel'} {by_column.argmax()}"
        text = (
            f"{count:,} of {counted(len(rows), 'example')} hold values far outside those of training, most in {where}"
        )
    elif len(rows) >= _MANY and peak < scale.dimmest / _FAR:
        text = f"No value is larger than {peak:.3g}, but every training example reaches {scale.dimmest:g}"
    else:
        return
    warnings.warn(f"{text}. Check their unit; the predictions for them may be far off.", DataWarning, stacklevel=2)
