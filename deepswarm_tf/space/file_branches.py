"""The frozen branches that can read a table's column of images or sounds."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from deepswarm_tf.problem.columns import FileCode
from deepswarm_tf.space.architecture import Architecture, Layer, trace_layer
from deepswarm_tf.space.net import Facts, Net, Tensor, Unbuildable
from deepswarm_tf.space.node_types import NODE_TYPES, by_quarter, random_weights

# The most accurate first.
FILE_BACKBONES = {
    "dinov2_small": (224, 168, 140, 112, 84),
    "mobilenetv3_large": (160, 112),
    "mobilenetv3_small": (112,),
}
_SMALLEST_SIDE = 24  # for a backbone
_FILTERS, _STRIDES = (336, 84, 24), (1, 4)
_RANDOM_SIDES, _RANDOM_WIDTHS = (64, 32), (64, 16)

Nodes = list[tuple[str, dict[str, Any]]]


@dataclass(frozen=True, eq=False)
class FileBranch:
    code: FileCode
    architecture: Architecture
    sample: np.ndarray  # some training files, for the thresholds of filters


def branches_for(code: FileCode, backbones: Collection[str]) -> Iterator[tuple[Nodes, Architecture]]:
    """Those that can be built, from the most accurate to the cheapest."""
    options: list[Nodes]
    if code.sample_rate:
        bank = {"scales": "level+fine+coarse", "pool_type": "share+share_by_quarter"}
        options = [
            [("Spectrogram", {}), ("FilterBank", {**bank, "filter_count": filters, "stride": stride})]
            for filters, stride in product(_FILTERS, _STRIDES)
        ]
    else:
        read = {"stages": "2+3+4", "pool_type": "average+summary"}
        options = [
            [("Pretrained", {"backbone": name, "resolution": resolution, **read})]
            for name, resolutions in FILE_BACKBONES.items()
            for resolution in resolutions
            if name in backbones and min(code.shape[:2]) >= _SMALLEST_SIDE
        ]
        sizes = zip(_RANDOM_SIDES, _RANDOM_WIDTHS, strict=True)
        options += [[("RandomConvolutions", {"side": side, "filter_count": width})] for side, width in sizes]
    for nodes in options:
        with suppress(Unbuildable):
            yield nodes, branch_of(code, nodes)


def branch_of(code: FileCode, nodes: Nodes, arithmetic: float = 1.0) -> Architecture:
    facts, layers = (
        Facts(is_padded=bool(code.sample_rate), sample_rate=code.sample_rate, arithmetic=arithmetic),
        list[Layer](),
    )
    for name, attributes in [("Input", {}), *nodes]:
        shape, is_padded = (layers[-1].shape, layers[-1].is_padded) if layers else (code.shape, False)
        function = NODE_TYPES.get(name, _random_convolutions)
        layers.append(
            trace_layer(name, function, tuple(attributes.items()), (len(layers) - 1,), (shape,), facts, is_padded)
        )
    return Architecture(tuple(layers))


def _random_convolutions(net: Net, x: Tensor, *, side: int, filter_count: int) -> Tensor:
    """Colours, edges and textures, by quarter of the image: what can be had without pretrained weights."""
    if (factor := max(x.sides) // side) > 1:
        x = net.pool(x, "average", factor, factor)
    readouts = dict[str, Tensor]()
    for stage in range(3):
        filters, spread = filter_count * min(2, 1 + stage), (2 / (9 * x.channels)) ** 0.5
        x = net.activation(net.conv(x, filters, 3, **random_weights(spread, stage, bias_spread=0.3)), "relu")
        readouts |= {f"{stage} grid": by_quarter(net, x), f"{stage} max": net.global_pool(x, "max")}
        x = net.pool(x, "max", 2, 2) if stage < 2 and max(x.sides) > 1 else x
    return net.read(readouts)
