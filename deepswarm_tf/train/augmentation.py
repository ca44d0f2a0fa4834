"""Per-example augmentation: its random parameters are drawn on the host, and applied inside the compiled step."""

import math
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from keras import ops

from deepswarm_tf.settings.schema import Augmentation

# The columns of one example's parameters. The first three have an entry for each axis: the height, then the width.
_SHIFT, _CUTOUT_START, _CUTOUT_STOP, _FLIP, _COSINE, _SINE = 0, 2, 4, 6, 7, 8
_PARAMETER_COUNT = 9


@dataclass(frozen=True)
class Transforms:
    """The operations that a compiled step contains. With neutral parameters, each is exactly the identity."""

    shift_and_flip: bool = False
    cutout: bool = False
    warp: bool = False

    @classmethod
    def select_for_device(cls, augmentation: Augmentation, is_image: bool, is_accelerator: bool) -> "Transforms":
        """Includes those that are cheap on the device, so that testing an augmentation needs no new compilation."""
        has_all = is_image and is_accelerator
        return cls(
            is_image or bool(augmentation.width_shift_range),
            has_all or bool(augmentation.cutout),
            has_all or bool(augmentation.rotation_range or augmentation.zoom_range),
        )

    def augment_batch(self, inputs: Any, parameters: Any, fill: np.ndarray) -> Any:
        """Returns float32 examples. `fill` is the value of each channel inside a cutout."""
        if self.shift_and_flip:
            inputs = _shift_and_flip(inputs, parameters)
        inputs = ops.cast(inputs, "float32")
        if self.cutout:
            inputs = _cut_out(inputs, parameters, fill)
        return _warp(inputs, parameters) if self.warp else inputs


def draw_parameters(
    augmentation: Augmentation, sides: tuple[int, ...], is_flipped: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Returns a row for each entry of `is_flipped`. `sides` is the shape of an example without its channels."""
    count = len(is_flipped)
    parameters = np.zeros((count, _PARAMETER_COUNT), np.float32)
    shift_ranges = (augmentation.height_shift_range, augmentation.width_shift_range)[2 - len(sides) :]
    for axis, (shift_range, side) in enumerate(zip(shift_ranges, sides, strict=True)):
        max_shift = round(shift_range if shift_range >= 1 else shift_range * side)
        parameters[:, _SHIFT + axis] = rng.integers(-max_shift, max_shift + 1, count)
        if augmentation.cutout:
            size = max(1, round(augmentation.cutout * side))
            parameters[:, _CUTOUT_START + axis] = rng.integers(0, side, count) - size // 2
            parameters[:, _CUTOUT_STOP + axis] = parameters[:, _CUTOUT_START + axis] + size
    angle = np.radians(augmentation.rotation_range) * rng.uniform(-1, 1, count)
    scale = 1 + augmentation.zoom_range * rng.uniform(-1, 1, count)
    parameters[:, _FLIP] = is_flipped & augmentation.horizontal_flip
    parameters[:, _COSINE], parameters[:, _SINE] = scale * np.cos(angle), scale * np.sin(angle)
    return parameters


def _shift_and_flip(inputs: Any, parameters: Any) -> Any:
    """One gather. The edge repeats into the vacated positions."""
    sides, coordinates = inputs.shape[1:-1], []
    for axis, side in enumerate(sides):
        grid = np.arange(side, dtype=np.float32)[None]
        if axis == 1:
            grid = ops.where(parameters[:, _FLIP, None] > 0, side - 1 - grid, grid)
        coordinates.append(ops.add(grid, parameters[:, _SHIFT + axis, None]))
    return _gather_pixels(inputs, _broadcast_axes(coordinates))


def _cut_out(inputs: Any, parameters: Any, fill: np.ndarray) -> Any:
    is_inside = []
    for axis, side in enumerate(inputs.shape[1:-1]):
        grid = np.arange(side, dtype=np.float32)[None]
        start, stop = (parameters[:, column + axis, None] for column in (_CUTOUT_START, _CUTOUT_STOP))
        is_inside.append(ops.logical_and(ops.greater_equal(grid, start), ops.less(grid, stop)))
    return ops.where(reduce(ops.logical_and, _broadcast_axes(is_inside))[..., None], fill.astype(np.float32), inputs)


def _warp(images: Any, parameters: Any) -> Any:
    """Bilinear rotation and zoom about the centre. XLA cannot compile TensorFlow's own affine transform."""
    centre_y, centre_x = ((side - 1) / 2 for side in images.shape[1:3])
    y = ops.arange(images.shape[1], dtype="float32")[None, :, None] - centre_y
    x = ops.arange(images.shape[2], dtype="float32")[None, None, :] - centre_x
    cosine, sine = (parameters[:, column, None, None] for column in (_COSINE, _SINE))
    source_y, source_x = sine * x + cosine * y + centre_y, cosine * x - sine * y + centre_x
    top, left = ops.floor(source_y), ops.floor(source_x)

    def interpolate_row(row: Any) -> Any:
        first, second = (_gather_pixels(images, [row, column]) for column in (left, left + 1))
        return first + (second - first) * (source_x - left)[..., None]

    upper, lower = interpolate_row(top), interpolate_row(top + 1)
    return upper + (lower - upper) * (source_y - top)[..., None]


def _gather_pixels(inputs: Any, coordinates: list[Any]) -> Any:
    """`coordinates` has whole numbers for each axis, which broadcast to (examples, *sides). They are clipped."""
    count, *sides, channel_count = inputs.shape
    offsets = ops.reshape(ops.arange(count, dtype="int32") * math.prod(sides), (count, *[1] * len(sides)))
    for axis, values in enumerate(coordinates):
        offsets = offsets + ops.cast(ops.clip(values, 0, sides[axis] - 1), "int32") * math.prod(sides[axis + 1 :])
    return ops.take(ops.reshape(inputs, (-1, channel_count)), offsets, axis=0)


def _broadcast_axes(by_axis: list[Any]) -> list[Any]:
    """Reshapes tensors of (examples, side), so that together they broadcast to (examples, *sides)."""
    return by_axis if len(by_axis) == 1 else [by_axis[0][:, :, None], by_axis[1][:, None, :]]
