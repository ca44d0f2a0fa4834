"""What a layer adds to the int8 LiteRT export: its bytes, and its milliseconds for one example on one core.

The figures were fitted to twenty exports of image, signal and table networks, on a Zen 5. They gave the size within a
few percent, and the time of a trained network within about a third. Where a limit is set, the real export decides.
"""

import math
from collections.abc import Sequence

from deepswarm_tf.space.net import Operation, Shape

FILE_BYTES = 1500
_BYTES_PER_KERNEL, _BYTES_PER_OPERATION = 1150, 150  # tensors, with their names
_BYTES_PER_CHANNEL = 28  # a bias, and a scale and zero point for both it and the kernel
_BYTES_PER_1D = 800  # LiteRT has only 2-D operations, so it reshapes before and after
# In nanoseconds.
_PER_OPERATION, _PER_INPUT, _PER_VALUE, _PER_WEIGHT, _PER_MULTIPLY_ADD = 175, 7.7, 0.67, 0.022, 0.00104
_VECTOR = 16  # channels that are worked on at once
_SLOWER_IF_LOADED = 2  # backbones and filter banks have operations that LiteRT's fast kernels do not take


def export_bytes(operations: Sequence[Operation]) -> int:
    return sum(_bytes(each) + _BYTES_PER_1D * each.layer.endswith("1D") for each in _kept(operations))


def export_ms(operations: Sequence[Operation], input_shape: Shape | None, arithmetic: float) -> float:
    """`input_shape` is given for the first layer, which also scales and quantises the input. `arithmetic` is as in
    `Facts`."""
    nanoseconds = sum(_PER_OPERATION + _nanoseconds(each, arithmetic) for each in _kept(operations))
    if any(each.initial for each in operations):
        nanoseconds *= _SLOWER_IF_LOADED
    return (nanoseconds + (_PER_INPUT * math.prod(input_shape) if input_shape else 0)) / 1e6


def _kept(operations: Sequence[Operation]) -> list[Operation]:
    """The converter drops dropout, and fuses ReLU with what comes before."""
    fused = ("Activation", "relu")
    return [
        each for each in operations if each.layer != "Dropout" and (each.layer, each.config.get("activation")) != fused
    ]


def _has_kernel(operation: Operation) -> bool:
    return bool(operation.parameters) and operation.layer != "BatchNormalization"


def _bytes(operation: Operation) -> int:
    if not _has_kernel(operation):
        return _BYTES_PER_OPERATION
    return operation.parameters + _BYTES_PER_KERNEL + _BYTES_PER_CHANNEL * operation.shape[-1]


def _nanoseconds(operation: Operation, arithmetic: float) -> float:
    *sides, channels = operation.shape or (1,)
    if operation.multiply_adds:
        padded = math.ceil(channels / _VECTOR) * _VECTOR / channels
        return arithmetic * _PER_MULTIPLY_ADD * operation.multiply_adds * padded + _PER_WEIGHT * operation.parameters
    if "Pooling" in operation.layer and sides:  # whole vectors cost next to nothing
        return _PER_VALUE * math.prod(sides) * (channels % _VECTOR)
    return 0.0 if "reshape" in operation.layer.lower() else _PER_VALUE * math.prod(operation.shape)
