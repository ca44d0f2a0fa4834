"""Feature crosses: two or three columns whose values say more together than apart, as a latitude and a longitude do."""

import base64
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from deepswarm_tf.problem.packing import MULTIPLIER, unpack

Side = tuple[str, int]  # a column, and a number's bins for each standard deviation; 0 for the value as it is


def cross_keys(*sides: np.ndarray) -> np.ndarray:
    """From each side's `Column.keys`."""
    keys = sides[0]
    for side in sides[1:]:
        keys = keys * MULTIPLIER + side
    return (keys >> 32).astype("<u4")


@dataclass(frozen=True)
class Cross:
    """Its features are the target means and the logarithm of the count. All are 0 for values never seen together."""

    sides: tuple[Side, ...]
    keys: str  # in Base64, ascending
    statistics: str  # packed, a row for each key
    means: int

    @property
    def width(self) -> int:
        return self.means + 1

    @cached_property
    def known(self) -> np.ndarray:
        return np.frombuffer(base64.b64decode(self.keys), "<u4")

    @cached_property
    def features(self) -> np.ndarray:
        """A row for each key, and a last one for any other."""
        return np.vstack([unpack(self.statistics, self.width), np.zeros(self.width, np.float32)])

    def positions(self, *sides: np.ndarray) -> np.ndarray:
        keys = cross_keys(*sides)
        places = self.known.searchsorted(keys)
        return np.where(self.known.take(places, mode="clip") == keys, places, len(self.known))
