"""Pretrained networks, drawn from stock layers. A family is a table of blocks, and its weights a small record."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from deepswarm_tf.space.net import Net, Supply, Tensor

_IMAGENET_MEAN, _IMAGENET_SPREAD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
_NORM_EPSILON = 1e-5
_IMAGENET = "Apache-2.0; trained on ImageNet, whose non-commercial terms may apply"


class Stage(NamedTuple):
    """Drawn only when they are read."""

    map: Callable[[], Tensor]
    summary: Callable[[], Tensor] | None = None  # the network's own vector for the whole image


class Drawing:
    """Layers whose weights are a backbone's tensors, named as PyTorch saved them."""

    def __init__(self, net: Net, backbone: str) -> None:
        self.net, self.backbone, self.is_trained = net, backbone, False

    def loaded(self, convert: Callable[..., list[np.ndarray]], *arguments: Any) -> dict[str, Any]:
        return {"trainable": self.is_trained, "initial": partial(_converted, self.backbone, convert, arguments)}

    def normalised(self, x: Tensor) -> Tensor:
        return self.net.pointwise(x, 3, trainable=False, initial=_as_imagenet)

    def conv(
        self,
        x: Tensor,
        name: str,
        norm: str | None,
        filters: int | None,
        size: int = 1,
        stride: int = 1,
        activation: str = "linear",
    ) -> Tensor:
        """Depthwise without `filters`. A frozen one has its batch normalisation folded in."""
        net, keeps_norm = self.net, bool(norm and self.is_trained)
        sides = tuple(-(-side // stride) for side in x.sides)
        if is_lopsided := size > 1 and stride > 1:  # Keras would pad one side more than the other
            x = net.padded(x, size // 2)
        weights = size * size * x.channels * (filters or 1)
        options = self.loaded(_convolution, name, None if keeps_norm else norm, not filters)
        options |= {"filters": filters} if filters else {}
        x = net.layer(
            "Conv2D" if filters else "DepthwiseConv2D",
            x,
            shape=(*sides, filters or x.channels),
            parameters=weights + (not keeps_norm) * (filters or x.channels),
            multiply_adds=weights * sides[0] * sides[1],
            kernel_size=size,
            strides=stride,
            padding="valid" if is_lopsided else "same",
            use_bias=not keeps_norm,
            activation="linear" if keeps_norm else activation,
            **options,
        )
        if not keeps_norm:
            return x
        options = {"momentum": 0.8, "epsilon": _NORM_EPSILON, **self.loaded(_batch_norm, norm)}
        return net.activation(net.layer("BatchNormalization", x, parameters=4 * x.channels, **options), activation)


def _converted(backbone: str, convert: Callable[..., Any], arguments: tuple[Any, ...], supply: Supply) -> Any:
    return convert(supply.tensors(backbone), *arguments)


def _as_imagenet(supply: Supply) -> list[np.ndarray]:
    """Undoes the run's own scaling and applies ImageNet's. Pixels on an unknown scale stay standardised."""
    mean, spread = supply.input_mean, supply.input_spread
    mixing = np.eye(3) if len(mean) == 3 else np.ones((1, 3))
    if supply.white is None:
        return [mixing, np.zeros(3)]
    kernel = spread[:, None] * mixing / supply.white / _IMAGENET_SPREAD
    return [kernel, (mean @ mixing / supply.white - _IMAGENET_MEAN) / _IMAGENET_SPREAD]


def _convolution(tensors: Any, name: str, norm: str | None, is_depthwise: bool) -> list[np.ndarray]:
    kernel = tensors[f"{name}.weight"]
    bias = [tensors[f"{name}.bias"]] if f"{name}.bias" in tensors else []
    if norm:
        gamma, beta, mean, variance = _batch_norm(tensors, norm)
        scale = gamma / np.sqrt(variance + _NORM_EPSILON)
        kernel, bias = kernel * scale[:, None, None, None], [beta - mean * scale]
    return [kernel.transpose((2, 3, 0, 1) if is_depthwise else (2, 3, 1, 0)), *bias]


def _batch_norm(tensors: Any, name: str) -> list[np.ndarray]:
    return [tensors[f"{name}.{part}"] for part in ("weight", "bias", "running_mean", "running_var")]


def _resnet(draw: Drawing, x: Tensor) -> Iterator[Stage]:
    net = draw.net
    x = net.padded(draw.conv(x, "conv1", "bn1", 64, 7, 2, "relu"), 1)
    sides = tuple((side - 1) // 2 for side in x.sides)
    x = net.layer("MaxPooling2D", x, shape=(*sides, 64), pool_size=3, strides=2)
    for stage, filters in enumerate((64, 128, 256, 512), start=1):
        for block in range(2):
            name, stride = f"layer{stage}.{block}", 1 + (filters != x.channels)
            y = draw.conv(x, f"{name}.conv1", f"{name}.bn1", filters, 3, stride, "relu")
            y = draw.conv(y, f"{name}.conv2", f"{name}.bn2", filters, 3)
            if stride > 1:
                x = draw.conv(x, f"{name}.downsample.0", f"{name}.downsample.1", filters, 1, stride)
            x = net.activation(net.layer("Add", y, x), "relu")
        yield Stage(partial(_itself, x))


class _Block(NamedTuple):
    """An inverted residual block (Sandler et al. 2018)."""

    size: int
    expanded: int
    filters: int
    squeezed: int  # width of the channel gate, or 0 for none


# For each group of blocks: the first one's stride, the activation, whether a stage ends with it, and the blocks.
_Groups = tuple[tuple[int, str, bool, list[tuple[int, int, int, int]]], ...]
_MOBILENET_SMALL: _Groups = (
    (2, "relu", False, [(3, 16, 16, 8)]),
    (2, "relu", True, [(3, 72, 24, 0), (3, 88, 24, 0)]),
    (2, "hard_silu", False, [(5, 96, 40, 24), (5, 240, 40, 64), (5, 240, 40, 64)]),
    (1, "hard_silu", True, [(5, 120, 48, 32), (5, 144, 48, 40)]),
    (2, "hard_silu", True, [(5, 288, 96, 72), (5, 576, 96, 144), (5, 576, 96, 144)]),
)
_MOBILENET_LARGE: _Groups = (
    (1, "relu", False, [(3, 16, 16, 0)]),
    (2, "relu", False, [(3, 64, 24, 0), (3, 72, 24, 0)]),
    (2, "relu", True, [(5, 72, 40, 24), (5, 120, 40, 32), (5, 120, 40, 32)]),
    (2, "hard_silu", False, [(3, 240, 80, 0), (3, 200, 80, 0), (3, 184, 80, 0), (3, 184, 80, 0)]),
    (1, "hard_silu", True, [(3, 480, 112, 120), (3, 672, 112, 168)]),
    (2, "hard_silu", True, [(5, 672, 160, 168), (5, 960, 160, 240), (5, 960, 160, 240)]),
)


def _mobilenet(groups: _Groups, last: int, head: int, draw: Drawing, x: Tensor) -> Iterator[Stage]:
    x = draw.conv(x, "conv_stem", "bn1", 16, 3, 2, "hard_silu")
    for group, (stride, activation, ends_stage, blocks) in enumerate(groups):
        for place, block in enumerate(blocks):
            x = _inverted_block(draw, x, f"blocks.{group}.{place}", _Block(*block), 1 if place else stride, activation)
        if ends_stage:
            yield Stage(partial(_itself, x))
    name = f"blocks.{len(groups)}.0"
    x = draw.conv(x, f"{name}.conv", f"{name}.bn1", last, activation="hard_silu")
    yield Stage(lambda: x, lambda: draw.conv(_squeezed(draw.net, x), "conv_head", None, head, activation="hard_silu"))


def _inverted_block(draw: Drawing, x: Tensor, name: str, block: _Block, stride: int, activation: str) -> Tensor:
    y, expands = x, block.expanded > x.channels
    if expands:
        y = draw.conv(y, f"{name}.conv_pw", f"{name}.bn1", block.expanded, activation=activation)
    y = draw.conv(y, f"{name}.conv_dw", f"{name}.bn{1 + expands}", None, block.size, stride, activation)
    if block.squeezed:
        gate = draw.conv(_squeezed(draw.net, y), f"{name}.se.conv_reduce", None, block.squeezed, activation="relu")
        gate = draw.conv(gate, f"{name}.se.conv_expand", None, y.channels, activation="hard_sigmoid")
        y = draw.net.layer("Multiply", y, gate)
    y = draw.conv(y, f"{name}.conv_pw{'l' * expands}", f"{name}.bn{2 + expands}", block.filters)
    return draw.net.layer("Add", y, x) if y.shape == x.shape else y


def _squeezed(net: Net, x: Tensor) -> Tensor:
    return net.layer("GlobalAveragePooling2D", x, shape=(1, 1, x.channels), keepdims=True)


def _itself(x: Tensor) -> Tensor:
    return x


_PATCH, _WIDTH, _HEADS, _BLOCKS = 14, 384, 6, 12


def _dinov2(draw: Drawing, x: Tensor) -> Iterator[Stage]:
    net, grid = draw.net, (x.sides[0] // _PATCH, x.sides[1] // _PATCH)
    patches, weights = grid[0] * grid[1], _PATCH * _PATCH * 3 * _WIDTH
    x = net.layer(
        "Conv2D",
        x,
        shape=(*grid, _WIDTH),
        parameters=weights + _WIDTH,
        multiply_adds=weights * patches,
        filters=_WIDTH,
        kernel_size=_PATCH,
        strides=_PATCH,
        **draw.loaded(_convolution, "embeddings.patch_embeddings.projection", None, False),
    )
    x = net.layer("ZeroPadding1D", net.reshape(x, (patches, _WIDTH)), shape=(1 + patches, _WIDTH), padding=(1, 0))
    # This is the one stock layer with a bias for each position. Its kernel changes nothing.
    x = net.layer(
        "EinsumDense",
        x,
        parameters=_WIDTH * (_WIDTH + 1 + patches),
        multiply_adds=_WIDTH**2 * (1 + patches),
        equation="abc,cd->abd",
        output_shape=x.shape,
        bias_axes="bd",
        **draw.loaded(_positions, grid),
    )
    for block in range(_BLOCKS):
        x = _transformer_block(draw, x, f"encoder.layer.{block}")
        if (block + 1) % (_BLOCKS // 4) == 0:
            yield _tokens_as_stage(draw, x, grid)


def _transformer_block(draw: Drawing, x: Tensor, name: str) -> Tensor:
    net, tokens, depth = draw.net, x.shape[0], _WIDTH // _HEADS

    def dense(x: Tensor, units: int, part: str, scale: str | float = 1.0, **config: Any) -> Tensor:
        return net.pointwise(x, units, **config, **draw.loaded(_linear, f"{name}.{part}", scale))

    def by_head(part: str, order: tuple[int, ...], scale: float = 1.0) -> Tensor:
        split = net.reshape(dense(y, _WIDTH, f"attention.attention.{part}", scale), (tokens, _HEADS, depth))
        return net.permute(split, order)

    y, mixing = _layer_norm(draw, x, f"{name}.norm1"), tokens * tokens * _WIDTH
    query, key, value = by_head("query", (2, 1, 3), depth**-0.5), by_head("key", (2, 3, 1)), by_head("value", (2, 1, 3))
    y = net.activation(net.op("matmul", query, key, shape=(_HEADS, tokens, tokens), multiply_adds=mixing), "softmax")
    y = net.reshape(
        net.permute(net.op("matmul", y, value, shape=value.shape, multiply_adds=mixing), (2, 1, 3)), x.shape
    )
    x = net.layer("Add", x, dense(y, _WIDTH, "attention.output.dense", f"{name}.layer_scale1.lambda1"))
    y = dense(_layer_norm(draw, x, f"{name}.norm2"), 4 * _WIDTH, "mlp.fc1", activation="gelu")
    return net.layer("Add", x, dense(y, _WIDTH, "mlp.fc2", f"{name}.layer_scale2.lambda1"))


def _tokens_as_stage(draw: Drawing, x: Tensor, grid: tuple[int, int]) -> Stage:
    def normalised(cropping: tuple[int, int], shape: tuple[int, ...]) -> Tensor:
        part = draw.net.layer("Cropping1D", x, shape=(x.shape[0] - sum(cropping), _WIDTH), cropping=cropping)
        return draw.net.reshape(_layer_norm(draw, part, "layernorm"), shape)

    return Stage(partial(normalised, (1, 0), (*grid, _WIDTH)), partial(normalised, (0, x.shape[0] - 1), (_WIDTH,)))


def _layer_norm(draw: Drawing, x: Tensor, name: str) -> Tensor:
    options = {"epsilon": 1e-6, **draw.loaded(_linear, name, 1.0)}
    return draw.net.layer("LayerNormalization", x, parameters=2 * x.channels, **options)


def _linear(tensors: Any, name: str, scale: str | float) -> list[np.ndarray]:
    """With a factor on its outputs folded in: a number, or the name of a tensor."""
    factor = tensors[scale] if isinstance(scale, str) else np.float32(scale)
    return [tensors[f"{name}.weight"].T * factor, tensors[f"{name}.bias"] * factor]


def _positions(tensors: Any, grid: tuple[int, int]) -> list[np.ndarray]:
    table = tensors["embeddings.position_embeddings"][0]
    side = round((len(table) - 1) ** 0.5)
    down, across = (_bicubic(side, size) for size in grid)
    resized = across @ np.tensordot(down, table[1:].reshape(side, side, _WIDTH), 1)
    return [np.eye(_WIDTH), np.vstack([table[:1] + tensors["embeddings.cls_token"][0], resized.reshape(-1, _WIDTH)])]


def _bicubic(source: int, target: int, a: float = -0.75) -> np.ndarray:
    """The matrix of PyTorch's cubic resampling (Keys 1981), whose `a` no other library shares."""
    centres = (np.arange(target) + 0.5) * source / target - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    d = np.abs(taps - centres[:, None])
    weights = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4))
    return np.einsum("tk,tks->ts", weights, np.eye(source)[taps.clip(0, source - 1)])


@dataclass(frozen=True)
class Backbone:
    source: str  # on the Hugging Face Hub
    licence: str
    stages: Callable[[Drawing, Tensor], Iterator[Stage]]  # four of them
    parameters: float  # about
    side_step: int  # the sides of its input are multiples of this
    tuning_rate: float
    tuning_needs_gpu: bool = False  # on a CPU it is fine-tuned only if the Nodes allow nothing else


BACKBONES = {
    "mobilenetv3_small": Backbone(
        "timm/mobilenetv3_small_100.lamb_in1k",
        _IMAGENET,
        partial(_mobilenet, _MOBILENET_SMALL, 576, 1024),
        1.5e6,
        8,
        1e-3,
    ),
    "mobilenetv3_large": Backbone(
        "timm/mobilenetv3_large_100.ra_in1k",
        _IMAGENET,
        partial(_mobilenet, _MOBILENET_LARGE, 960, 1280),
        4.2e6,
        8,
        1e-3,
    ),
    "resnet18": Backbone("timm/resnet18.a1_in1k", _IMAGENET, _resnet, 11.2e6, 8, 3.5e-3),
    "dinov2_small": Backbone(
        "facebook/dinov2-small", "Apache-2.0", _dinov2, 21.7e6, _PATCH, 2e-5, tuning_needs_gpu=True
    ),
}
