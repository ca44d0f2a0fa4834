"""A 3×3 convolution in a quarter of the multiplications: Winograd's F(4×4, 3×3) (Lavin and Gray, 2016).

Each 4×4 tile of the output is a product of polynomials, which is evaluated at 6×6 points and interpolated. All three
transforms are matrix products over the whole image, so TensorFlow differentiates them and needs no custom kernel.
"""

import math
from functools import cache
from typing import Any

import keras
import numpy as np
import tensorflow as tf

_MAX_TILE_SIDE, _KERNEL_SIDE = 4, 3
_FINITE_POINTS = np.array([0.0, 1.0, -1.0, 2.0, -0.5])  # small, since rounding errors grow with their powers
_MAX_COST_RATIO = 0.7  # of the direct method's multiplications; the transposes and the memory traffic take the rest
_MIN_BATCH_SIZE = 16  # the kernel is transformed once for each batch


def use_winograd(layer: keras.layers.Conv2D) -> None:
    """For inputs on which it is faster, in float32 on a CPU. The layer keeps its class, so it is saved as stock."""
    is_plain = (layer.kernel_size, layer.strides, layer.dilation_rate) == ((3, 3), (1, 1), (1, 1))
    if is_plain and layer.padding == "same" and layer.groups == 1:
        convolve_directly = layer.convolution_op
        layer.convolution_op = lambda images, kernel: (
            convolve_tiles if _is_faster(images.shape, kernel.shape[-1]) else convolve_directly
        )(images, kernel)


def _is_faster(input_shape: Any, filter_count: int) -> bool:
    batch_size, height, width, channel_count = input_shape
    pixel_count, weight_count = height * width, channel_count * filter_count
    # A step has three products with the weights, and two with each transform.
    transform_cost = 2 / 3 * pixel_count * (channel_count + filter_count)
    cost = _count_points(height) * _count_points(width) * (weight_count + transform_cost)
    is_cheaper = cost <= _MAX_COST_RATIO * _KERNEL_SIDE**2 * pixel_count * weight_count
    return is_cheaper and (batch_size is None or batch_size >= _MIN_BATCH_SIZE)


def convolve_tiles(images: Any, kernel: Any) -> Any:
    """Equals a same-padded convolution of stride 1, to about 1e-5 of the output's standard deviation."""
    _, height, width, channel_count = images.shape
    input_transform, kernel_transform, output_transform = _build_transforms(height, width)
    point_count, filter_count = len(kernel_transform), kernel.shape[-1]
    kernel = tf.matmul(kernel_transform, tf.reshape(kernel, (_KERNEL_SIDE**2, -1)))
    values = tf.matmul(input_transform, tf.reshape(tf.transpose(images, (1, 2, 0, 3)), (height * width, -1)))
    values = tf.matmul(
        tf.reshape(values, (point_count, -1, channel_count)), tf.reshape(kernel, (-1, channel_count, filter_count))
    )
    values = tf.matmul(output_transform, tf.reshape(values, (len(input_transform), -1)))
    return tf.transpose(tf.reshape(values, (height, width, -1, filter_count)), (2, 0, 1, 3))


@cache
def _build_transforms(height: int, width: int) -> tuple[np.ndarray, ...]:
    """Returns the matrices for the input (points × tiles, pixels), the kernel, and the output (the reverse)."""
    inputs, kernels, outputs = zip(_build_axis_transforms(height), _build_axis_transforms(width), strict=True)
    matrices = (
        np.einsum("pth,quw->pqtuhw", *inputs).reshape(-1, height * width),
        np.kron(*kernels),
        np.einsum("hpt,wqu->hwpqtu", *outputs).reshape(height * width, -1),
    )
    return tuple(matrix.astype(np.float32) for matrix in matrices)


def _build_axis_transforms(side: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns those of the input (point, tile, side), which includes the padding, the kernel, and the output."""
    tile_count = math.ceil(side / _MAX_TILE_SIDE)
    point_count = _count_points(side) // tile_count
    tile_side = point_count - _KERNEL_SIDE + 1

    def build_vandermonde(column_count: int) -> np.ndarray:
        """Evaluates a polynomial at the finite points and at infinity."""
        finite = np.vander(_FINITE_POINTS[: point_count - 1], column_count, increasing=True)
        return np.vstack([finite, np.eye(column_count)[-1]])

    padded = np.eye(tile_count * tile_side + _KERNEL_SIDE - 1, side, -1)
    windows = np.stack([padded[tile * tile_side :][:point_count] for tile in range(tile_count)], 1)
    inputs = np.tensordot(np.linalg.inv(build_vandermonde(point_count)).T, windows, 1)
    outputs = np.einsum("st,po->sopt", np.eye(tile_count), build_vandermonde(tile_side))
    return inputs, build_vandermonde(_KERNEL_SIDE), outputs.reshape(-1, point_count, tile_count)[:side]


def _count_points(side: int) -> int:
    """Over all the tiles along one axis."""
    tile_count = math.ceil(side / _MAX_TILE_SIDE)
    return tile_count * (math.ceil(side / tile_count) + _KERNEL_SIDE - 1)
