"""Rules of thumb that rate a network before any training. Trials overrule them as scores come in."""

import math
from collections.abc import Sequence
from itertools import pairwise

from deepswarm_tf.space.architecture import Architecture, Layer

_ENOUGH_DENSE_LAYERS = 5
_WHITENING_GAIN = 0.6  # offsets the size penalty for its cost: it makes a network about 1.5 times as costly
_INPUT_TYPES = ("Input", "View", "Spectrogram", "Whitening")


def soundness(architecture: Architecture, enough_convolutions: float = 4) -> float:
    """0 for a network that breaks no rule; about -1 for each one clearly broken. A whitening stem adds to it."""
    if architecture.is_fitted or architecture.backbones:
        return 0.0
    first = max(place for place, layer in enumerate(architecture.layers) if layer.type in _INPUT_TYPES)
    spatial = [layer for layer in architecture.layers[first:] if len(layer.shape) > 1]
    weighted = [layer for layer in spatial[1:] if layer.multiply_adds]
    if not weighted:
        dense = sum(bool(layer.multiply_adds) for layer in architecture.layers)
        return -4.0 if spatial else -0.5 * max(0, dense - _ENOUGH_DENSE_LAYERS)
    sight, convolutions = _receptive_field(architecture.layers[first + 1 :])
    widths = [layer.shape[-1] for layer in weighted]
    side = max(spatial[0].shape[:-1])
    return (
        _WHITENING_GAIN * (architecture.layers[first].type == "Whitening")
        - (
            2 * max(0.0, math.log2(side / sight))  # its last units cannot see the whole input
            + 0.5 * max(0.0, math.log2(min(side / 2, 4) / max(spatial[-1].shape[:-1])))  # pooled to almost nothing
            + 1.5 * max(0, enough_convolutions - convolutions)
            + sum(max(0.0, math.log2(wide / narrow)) for wide, narrow in pairwise(widths))  # a bottleneck
            + 4 * max(0.0, max(layer.multiply_adds for layer in weighted) / architecture.multiply_adds - 0.5)
        )
    )


def _receptive_field(layers: Sequence[Layer]) -> tuple[int, int]:
    sight, jump, convolutions = 1, 1, 0
    for layer in layers:
        # Of convolutions side by side, the last sees furthest.
        for operation in {each.inputs: each for each in layer.operations}.values():
            window = operation.config.get("kernel_size", operation.config.get("pool_size"))
            is_shortcut = len(layer.inputs) > 1
            if isinstance(window, int) and not is_shortcut:
                dilation = operation.config.get("dilation_rate")
                sight += (window - 1) * jump * (dilation if isinstance(dilation, int) else 1)
                jump *= operation.config.get("strides") or (window if "pool_size" in operation.config else 1)
                convolutions += "kernel_size" in operation.config
    return sight, convolutions
