"""How inputs become a model's arrays, and its outputs the user's labels, as plain data that needs only NumPy."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from deepswarm_tf.errors import DataError
from deepswarm_tf.problem import scales
from deepswarm_tf.problem.columns import FileCode, TableCode
from deepswarm_tf.problem.labels import LabelCode
from deepswarm_tf.problem.series import SeriesCode
from deepswarm_tf.sources import arrays
from deepswarm_tf.sources.examples import Kind
from deepswarm_tf.sources.formats import Listing
from deepswarm_tf.sources.images import WhiteLevels
from deepswarm_tf.sources.rows import Rows
from deepswarm_tf.wording import dimensions


@dataclass(frozen=True)
class PlainCodec:
    kind: Kind
    shape: tuple[int, ...]
    raw_shape: tuple[int, ...]
    labels: LabelCode = field(repr=False)
    table: TableCode | None = field(default=None, repr=False)
    white: float | None = None  # the value of a white pixel, where image files can be put on the training scale
    brightest: float | None = None  # the largest magnitude among a sample of the training pixels
    scale: scales.Scale | None = field(default=None, repr=False)
    offset: list[float] | None = None  # taken off features or channels whose differences float32 would round away
    crop: bool = True  # as format 1 read image files
    white_levels: WhiteLevels | None = None
    padded: bool = False  # signals of unequal length: each is followed by NaN in every channel
    sample_rate: int | None = None  # of sound, in Hz
    series: SeriesCode | None = field(default=None, repr=False)
    listing: Listing | None = field(default=None, repr=False)

    @property
    def size(self) -> int:
        """How many values one example has."""
        return math.prod(self.shape)

    @property
    def files(self) -> dict[str, FileCode]:
        """A table's columns of images or sounds."""
        return self.table.files if self.table else {}

    @property
    def classes(self) -> list[Any] | None:
        """The user's labels in output order, or None for regression."""
        return self.labels.classes

    @property
    def output_names(self) -> list[str]:
        count = self.labels.outputs
        numbered = ["value"] if count == 1 else [f"value_{number}" for number in range(count)]
        return [str(name) for name in self.classes or self.labels.targets or numbered]

    def like_training(self, rows: Rows, role: str, *, from_files: bool = False) -> Rows:
        """Image files are put on the scale of the training pixels. Arrays on another scale are refused."""
        if from_files:
            return rows if self.white == 255 else Rows.of(self.file_scale() * rows.take(slice(None)))
        if self.kind == "image":
            scales.refuse_other_pixels(rows.sample(), role, self.white, self.brightest, self.scale)
        elif self.scale and role == "given":
            scales.warn_of_far_values(rows, self.scale)
        return rows

    def array_rows(self, inputs: Rows | np.ndarray, role: str) -> Rows:
        """Rows of `shape`, finite but for padding."""
        rows = inputs if isinstance(inputs, Rows) else arrays.as_rows(inputs, f"{role} examples")
        if _squeezed(rows.shape) not in (_squeezed(self.shape), _squeezed(self.raw_shape)):
            if not isinstance(inputs, np.ndarray) or inputs.shape not in (self.shape, self.raw_shape):
                raise DataError(
                    f"The {role} examples have shape {dimensions(rows.shape) or 1}, but the training examples have "
                    f"{dimensions(self.raw_shape) or 1}. Give them in that shape."
                )
            rows = arrays.as_rows(inputs[None], f"{role} examples")  # one example on its own
        if (position := rows.first_not_finite(self.padded)) is not None:
            raise DataError(
                f"The {role} example at index {position} holds NaN, infinity or a number too large for float32. "
                "Fill in such values, or remove those examples."
            )
        return rows.reshape(self.shape).less(self.offset)

    def file_scale(self) -> np.float32:
        """What puts the pixels of image files on the scale of training."""
        if self.white is None:
            raise DataError(
                "The training examples are not pixels from 0 to 255 or from 0 to 1, so the model cannot take image "
                "files. Give arrays like those that it trains on."
            )
        return np.float32(self.white / 255)


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]
