"""The node types. Each is one function: its keyword arguments are the attributes that a settings file may list."""

import math
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from random import Random
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from deepswarm_tf.problem.log_targets import TargetScale
from deepswarm_tf.settings.schema import Count, Positive, Whole
from deepswarm_tf.space import signal_layers, table_layers
from deepswarm_tf.space.backbones import BACKBONES, Drawing
from deepswarm_tf.space.net import Net, Tensor, Unbuildable
from deepswarm_tf.space.whitening import PATCH_SIDE, compute_whitening_kernel

NodeType = Callable[..., Tensor]
NODE_TYPES: dict[str, NodeType] = {}
WIDTH_ATTRIBUTES = ("filter_count", "output_size")  # multiplied when a network is resized
# For each frozen type, the attributes that only choose among its outputs, with all that they can name.
READOUTS: dict[str, dict[str, tuple[str, ...]]] = {
    "Pretrained": {"stages": ("1", "2", "3", "4"), "pool_type": ("average", "max", "grid", "summary")},
    "FilterBank": {
        "scales": ("level", "fine", "coarse"),
        "pool_type": ("share", "excess", "share_by_quarter", "excess_by_quarter"),
    },
}
_SMALLEST_DOWNSCALED_SIDE = 28
_MOST_ENLARGED, _ALWAYS_USABLE_RESOLUTION = 2, 112  # backbones are trained on large images, so small ones gain from it


def _keras_spelling(name: Any) -> Any:
    return name.lower().replace("leakyrelu", "leaky_relu") if isinstance(name, str) else name


def _joined(words: Iterable[str]) -> AfterValidator:
    def check(value: str) -> str:
        if not re.fullmatch(r"({0})(\+({0}))*".format("|".join(words)), value):
            raise ValueError(f"should be one of {', '.join(words)}, or several joined by +")
        return value

    return AfterValidator(check)


def _known_backbone(name: str) -> str:
    if name not in BACKBONES:
        raise ValueError(f"should be one of {', '.join(BACKBONES)}")
    return name


Views = Annotated[str, _joined(("signal", *signal_layers.VIEWS))]
Activation = Annotated[
    Literal["relu", "elu", "leaky_relu", "gelu", "silu", "tanh", "sigmoid", "softmax", "linear"],
    BeforeValidator(_keras_spelling),
]
PoolType = Literal["max", "average"]
Rate = Annotated[float, Field(ge=0, lt=1)]


def node_type(*names: str) -> Callable[[NodeType], NodeType]:
    """Register `function(net, x, *, attributes...)` as a node type under these names."""

    def register(function: NodeType) -> NodeType:
        NODE_TYPES.update(dict.fromkeys(names, function))
        return function

    return register


@node_type("Input")
def input_node(
    net: Net, x: Tensor, *, downscale: Count = 1, crosses: bool = True, target: TargetScale = "plain"
) -> Tensor:
    """The start of every walk. `downscale` averages large inputs down, to no less than 28 a side.

    With a `target` of `log`, a regression is learnt on a logarithmic scale, if its targets are skewed and not negative.
    Without `crosses`, a table's crosses of columns are left out.
    """
    if net.facts.crossed and not crosses:
        width = x.channels - net.facts.crossed
        return net.op("get_item", x, shape=(width,), key=(slice(None), slice(0, width)))
    x = signal_layers.marked_padding(net, x) if net.facts.is_padded else x
    if downscale == 1:
        return x
    if min(x.sides, default=0) // downscale < _SMALLEST_DOWNSCALED_SIDE:
        raise Unbuildable(f"an input of {x.shape} is too small to downscale by {downscale}")
    return replace(net.pool(x, "average", downscale, downscale), is_padded=x.is_padded)


@node_type("Conv2D", "Conv1D")
def conv(
    net: Net,
    x: Tensor,
    *,
    filter_count: Count,
    kernel_size: Count = 3,
    stride: Count = 1,
    activation: Activation = "relu",
) -> Tensor:
    """A convolution and an activation."""
    return net.activation(net.conv(x, filter_count, kernel_size, stride), activation)


@node_type("SeparableConv2D", "SeparableConv1D")
def separable_conv(
    net: Net, x: Tensor, *, filter_count: Count, kernel_size: Count = 3, activation: Activation = "relu"
) -> Tensor:
    """A depthwise-separable convolution and an activation."""
    return net.activation(net.conv(x, filter_count, kernel_size, separable=True), activation)


@node_type("ConvBlock")
def conv_block(
    net: Net,
    x: Tensor,
    *,
    filter_count: Count,
    kernel_size: Count = 3,
    stride: Count = 1,
    dilation: Count = 1,
    pool: PoolType | Literal["none"] = "none",
    activation: Activation = "relu",
) -> Tensor:
    """A convolution, a pool that halves each side if asked, batch normalisation and an activation."""
    if stride > 1 < dilation:
        raise Unbuildable("a convolution cannot have both a stride and a dilation")
    return _finished(
        net, net.conv(x, filter_count, kernel_size, stride, False, dilation_rate=dilation), pool, activation
    )


@node_type("Whitening")
def whitening(net: Net, x: Tensor, *, activation: Activation = "relu") -> Tensor:
    """A frozen convolution that decorrelates an image's 2×2 patches, and an activation. Eight channels for each one."""
    if len(x.sides) != 2 or min(x.sides) < PATCH_SIDE:
        raise Unbuildable(f"it needs an image of at least 2×2 pixels, but its input is {x.shape}")
    options: dict[str, Any] = {"trainable": False, "initial": compute_whitening_kernel, "needs_sample": True}
    return net.activation(net.conv(x, 2 * PATCH_SIDE**2 * x.channels, PATCH_SIDE, bias=False, **options), activation)


@node_type("MultiScaleBlock")
def multi_scale_block(
    net: Net,
    x: Tensor,
    *,
    filter_count: Count,
    kernel_size: Count = 5,
    pool: PoolType | Literal["none"] = "none",
    activation: Activation = "relu",
) -> Tensor:
    """A `ConvBlock` whose filters are shared among the dilations 1, 2, 4 and 8."""
    parts = [net.conv(x, max(1, filter_count // 4), kernel_size, bias=False, dilation_rate=2**n) for n in range(4)]
    return _finished(net, net.concatenate(parts), pool, activation)


def _finished(net: Net, x: Tensor, pool: str, activation: str) -> Tensor:
    if pool != "none":
        x = net.pool(x, pool, 2, 2)
    return net.activation(net.norm(x), activation)


@node_type("ResidualBlock")
def residual_block(
    net: Net, x: Tensor, *, filter_count: Count | None = None, kernel_size: Count = 3, activation: Activation = "relu"
) -> Tensor:
    """Two `ConvBlock`s added to their input. Without `filter_count` it keeps the input's width."""
    y = x
    for _ in range(2):
        y = conv_block(net, y, filter_count=filter_count or x.channels, kernel_size=kernel_size, activation=activation)
    return net.add(y, x)


@node_type("SkipLayer")
def skip_layer(net: Net, x: Tensor, *, filter_count: Count, second_filter_count: Count) -> Tensor:
    """The genetic paper's block: two 3×3 convolutions, each with ReLU then normalisation, added to their input."""
    y = x
    for filters in (filter_count, second_filter_count):
        y = net.norm(conv(net, y, filter_count=filters))
    return net.add(y, x)


@node_type("Skip")
def skip(net: Net, x: Tensor, *, span: Count = 1) -> Tensor:
    """Adds what went into the node `span` places back, pooled and projected to fit."""
    return net.add(x, net.inputs[1])


@node_type("Pool2D", "Pool1D")
def pool(net: Net, x: Tensor, *, pool_type: PoolType = "max", pool_size: Count = 2, stride: Count = 2) -> Tensor:
    """Max or average pooling."""
    return net.pool(x, pool_type, pool_size, stride)


@node_type("GlobalPool")
def global_pool(net: Net, x: Tensor, *, pool_type: PoolType = "average") -> Tensor:
    """One value for each channel."""
    return net.global_pool(x, pool_type)


@node_type("Dropout")
def dropout(net: Net, x: Tensor, *, rate: Rate) -> Tensor:
    """Dropout."""
    return net.dropout(x, rate)


@node_type("BatchNormalization")
def batch_normalization(net: Net, x: Tensor) -> Tensor:
    """Batch normalisation, with momentum 0.8."""
    return net.norm(x)


@node_type("Flatten")
def flatten(net: Net, x: Tensor) -> Tensor:
    """All values in one row."""
    return net.flatten(x)


@node_type("Dense")
def dense(net: Net, x: Tensor, *, output_size: Count, activation: Activation = "relu", dropout: Rate = 0.0) -> Tensor:
    """A dense layer, an activation, and dropout if asked."""
    return net.dropout(net.activation(net.dense(x, output_size), activation), dropout)


@node_type("RandomFeatures")
def random_features(
    net: Net, x: Tensor, *, output_size: Count, scale: Positive = 1.0, activation: Activation = "relu", seed: Whole = 0
) -> Tensor:
    """A frozen dense layer of random weights, and an activation. A larger `scale` gives finer detail."""
    x = net.flatten(x)
    return net.activation(
        net.dense(x, output_size, **random_weights(scale / math.sqrt(x.channels), seed, output_size)), activation
    )


def random_weights(spread: float, *identity: object, bias_spread: float = 1.0) -> dict[str, Any]:
    """Frozen. They follow from a node's attributes alone, so that they need never be stored."""
    seeds = Random(repr((spread, identity)))
    kernel, bias = (
        {"class_name": "RandomNormal", "config": {"stddev": stddev, "seed": seeds.randrange(2**31)}}
        for stddev in (spread, bias_spread)
    )
    return {"trainable": False, "kernel_initializer": kernel, "bias_initializer": bias}


@node_type("PiecewiseLinear")
def piecewise_linear(net: Net, x: Tensor, *, bins: Count = 16, size: Whole = 0, level_size: Whole = 0) -> Tensor:
    """First in a branch: each number as ramps between its quantiles, and with a `size` a learnt embedding of those.

    `level_size` is that of a learnt embedding for each column with many levels. With neither size, it is frozen.
    """
    return table_layers.embedded(net, x, partial(table_layers.ramps, bins=bins), size, level_size)


@node_type("Periodic")
def periodic(
    net: Net, x: Tensor, *, frequencies: Count = 16, scale: Positive = 1.0, size: Whole = 0, level_size: Whole = 0
) -> Tensor:
    """Likewise, with waves in place of ramps. A larger `scale` gives finer detail."""
    return table_layers.embedded(net, x, partial(table_layers.waves, count=frequencies, scale=scale), size, level_size)


@node_type("View")
def view(net: Net, x: Tensor, *, kind: Views) -> Tensor:
    """A `signal` as it is, its `differences` or `spectrum`, or each example `centred` or `standardised`."""
    return signal_layers.viewed(net, x, kind)


@node_type("Spectrogram")
def spectrogram(
    net: Net, x: Tensor, *, bands: Count = 32, depth: Positive = 40.0, sample_rate: Count | None = None
) -> Tensor:
    """Log-mel bands every 10 ms, over `depth` decibels below the loudest. Sound files bring their `sample_rate`."""
    if not (rate := sample_rate or net.facts.sample_rate):
        raise Unbuildable("it needs a sample_rate, since the data is not sound files")
    return signal_layers.log_mel(net, x, bands, depth, rate)


@node_type("FilterBank")
def filter_bank(
    net: Net,
    x: Tensor,
    *,
    view: Views = "signal",
    filter_count: Count = 336,
    scales: Annotated[str, _joined(READOUTS["FilterBank"]["scales"])] = "fine+coarse",
    pool_type: Annotated[str, _joined(READOUTS["FilterBank"]["pool_type"])] = "share",
    stride: Count = 1,
    seed: Whole = 0,
) -> Tensor:
    """Frozen dilated filters on a `View`, with thresholds from the data, pooled over time."""
    x = signal_layers.viewed(net, x, view)
    return signal_layers.filter_bank(net, x, filter_count, scales.split("+"), pool_type.split("+"), stride, seed)


@node_type("Pretrained")
def pretrained(
    net: Net,
    x: Tensor,
    *,
    backbone: Annotated[str, AfterValidator(_known_backbone)],
    resolution: Annotated[int, Field(ge=32, le=1024)] = 112,
    stages: Annotated[str, BeforeValidator(str), _joined(READOUTS["Pretrained"]["stages"])] = "4",
    pool_type: Annotated[str, _joined(READOUTS["Pretrained"]["pool_type"])] = "average",
    tune: Literal["none", "last", "all"] = "none",
) -> Tensor:
    """A pretrained network, read at some of its four stages. `tune` trains the last of those, or all of it."""
    if len(x.sides) != 2 or x.channels not in (1, 3):
        raise Unbuildable(f"it needs a grey or colour image, but its input is {x.shape}")
    scale, step = resolution / math.sqrt(math.prod(x.sides)), BACKBONES[backbone].side_step
    if scale > _MOST_ENLARGED and resolution > _ALWAYS_USABLE_RESOLUTION:
        raise Unbuildable(f"an image of {x.shape} is too small for a resolution of {resolution}")
    height, width = (max(2, round(side * scale / step)) * step for side in x.sides)
    draw, read = Drawing(net, backbone), sorted(map(int, stages.split("+")))
    if (height, width) != x.sides:
        x = net.layer("Resizing", x, shape=(height, width, x.channels), height=height, width=width)
    drawn, readouts = BACKBONES[backbone].stages(draw, draw.normalised(x)), {}
    for number in range(1, read[-1] + 1):
        draw.is_trained = tune == "all" or (tune == "last" and number == read[-1])
        stage, features = next(drawn), None
        for pool in pool_type.split("+") * (number in read):
            if pool != "summary":
                features = features or stage.map()
                readouts[f"{number} {pool}"] = (
                    by_quarter(net, features) if pool == "grid" else net.global_pool(features, pool)
                )
            elif stage.summary:
                readouts[f"{number} {pool}"] = stage.summary()
    return net.read(readouts)


def by_quarter(net: Net, x: Tensor) -> Tensor:
    """The means of four windows, which overlap where a side is odd."""
    size, strides = [(side + 1) // 2 for side in x.sides], [max(1, side // 2) for side in x.sides]
    shape = (*(min(2, side) for side in x.sides), x.channels)
    return net.layer("AveragePooling2D", x, shape=shape, pool_size=tuple(size), strides=tuple(strides))


@node_type("Branch")
def branch(net: Net, x: Tensor) -> Tensor:
    """Ends a branch, and begins another at the input."""
    return x


@node_type("Features")
def features(net: Net, x: Tensor, *, names: str) -> Tensor:
    """First in a branch: only these columns of a table, joined by `+`, or its `numbers`, `dates` or `categories`."""
    if x.sides or not (runs := net.facts.places_of(names)) or runs[-1].stop > x.channels:
        raise Unbuildable(f"the data has no such columns as {names}")
    # Stock layers can crop a sequence, but not pick from a row.
    column = net.reshape(x, (x.channels, 1))
    parts = [
        net.layer("Cropping1D", column, shape=(len(run), 1), cropping=(run.start, x.channels - run.stop))
        for run in runs
    ]
    return net.flatten(
        net.layer("Concatenate", *parts, shape=(sum(map(len, runs)), 1), axis=1) if parts[1:] else parts[0]
    )


@node_type("Join")
def join(net: Net, x: Tensor) -> Tensor:
    """All branches so far, flattened and side by side. `Ridge` and `Output` join them unasked."""
    return net.concatenate([net.flatten(each) for each in net.inputs])


@node_type("Ridge")
def ridge(net: Net, x: Tensor, *, penalty: Positive = 1.0, mirror: bool = False) -> Tensor:
    """Makes a fitted trial: all before it is frozen, and the output is solved for. `mirror` averages both views."""
    return x


@node_type("Output")
def output(net: Net, x: Tensor, *, output_size: Count | None = None, activation: Activation | None = None) -> Tensor:
    """The last dense layer. Its size and activation come from the data; if given, they must agree with it."""
    assert output_size is not None
    return net.dense(x, output_size)
