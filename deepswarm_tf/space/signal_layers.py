"""Frozen ways to look at a signal: views, a log-mel spectrogram, and banks of filters. All are stock layers.

Signals of unequal length carry one more channel, the last, which is 1 at their own steps and 0 at the padding.
"""

import math
from dataclasses import replace
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np

from deepswarm_tf.space.net import Net, Supply, Tensor, Unbuildable

_LONGEST_FRAME = 512  # a longer signal's spectrum is the mean of its frames'
_FRAME_SECONDS, _HOP_SECONDS = 0.025, 0.01
_TAPS, _MOST_DILATIONS, _MOST_MIXED_CHANNELS = 9, 8, 9
# MiniRocket's kernels (Dempster et al. 2021): three taps of 2 among six of -1.
_KERNELS = np.array([[2.0 if tap in three else -1.0 for tap in range(9)] for three in combinations(range(9), 3)])
_STEEPNESS = 20  # "above the threshold" is a ramp over this fraction of a deviation, so that rounding changes little
_PARTS, _FEWEST_STEPS, _SAMPLED_STEPS = 4, 24, 500


def marked_padding(net: Net, x: Tensor) -> Tensor:
    """From trailing NaN. LiteRT has no `isnan`."""
    is_padding = net.op("not_equal", x, x)
    zeros = net.op("zeros_like", x)
    flag = net.op("cast", _channels(net, is_padding, 0, 1), dtype="float32")
    return _with_mask(net, net.op("where", is_padding, zeros, x), net.layer("Rescaling", flag, scale=-1.0, offset=1.0))


def _channels(net: Net, x: Tensor, start: int, stop: int) -> Tensor:
    return net.op("get_item", x, shape=(*x.sides, stop - start), key=(slice(None), slice(None), slice(start, stop)))


def _apart(net: Net, x: Tensor) -> tuple[Tensor, Tensor | None]:
    """The values and the mask."""
    if len(x.sides) != 1:
        raise Unbuildable(f"it needs a signal, but its input is {x.shape}")
    if not x.is_padded:
        return x, None
    return _channels(net, x, 0, x.channels - 1), _channels(net, x, x.channels - 1, x.channels)


def _with_mask(net: Net, x: Tensor, mask: Tensor | None) -> Tensor:
    return replace(net.concatenate([net.op("multiply", x, mask), mask]), is_padded=True) if mask else x


def _over_steps(net: Net, reduction: str, x: Tensor) -> Tensor:
    return net.op(reduction, x, shape=(1, x.channels), axis=1, keepdims=True)


def _mean(net: Net, x: Tensor, mask: Tensor | None) -> Tensor:
    if mask is None:
        return _over_steps(net, "mean", x)
    return net.op("divide", _over_steps(net, "sum", net.op("multiply", x, mask)), _length(net, mask))


def _length(net: Net, mask: Tensor) -> Tensor:
    return net.op("maximum", _over_steps(net, "sum", mask), x2=1.0)


def viewed(net: Net, x: Tensor, views: str) -> Tensor:
    for view in views.split("+"):
        x = x if view == "signal" else _with_mask(net, *VIEWS[view](net, *_apart(net, x)))
    return x


def _differences(net: Net, x: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor | None]:
    def cropped(x: Tensor, cropping: tuple[int, int]) -> Tensor:
        return net.layer("Cropping1D", x, shape=(x.sides[0] - 1, x.channels), cropping=cropping)

    if x.sides[0] < 3:
        raise Unbuildable("the signal is too short for differences")
    return net.op("subtract", cropped(x, (1, 0)), cropped(x, (0, 1))), mask and cropped(mask, (1, 0))


def _centred(net: Net, x: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor | None]:
    return net.op("subtract", x, _mean(net, x, mask)), mask


def _standardised(net: Net, x: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor | None]:
    x, _ = _centred(net, x, mask)
    variance = net.op("add", _mean(net, net.op("square", x), mask), x2=1e-4)
    return net.op("divide", x, net.op("sqrt", variance)), mask


def _spectrum(net: Net, x: Tensor, mask: Tensor | None) -> tuple[Tensor, None]:
    length = min(x.sides[0], _LONGEST_FRAME)
    is_whole = length == x.sides[0]
    squares = _squared_transform(net, x, length, length if is_whole else length // 2, not is_whole)
    pairs = net.reshape(squares, (*squares.sides, 2, squares.channels // 2))
    power = net.op("mean", pairs, shape=(x.channels, pairs.channels), axis=(2, 3))
    return net.permute(net.op("sqrt", net.op("sqrt", net.op("add", power, x2=1e-8))), (2, 1)), None


VIEWS = {"differences": _differences, "centred": _centred, "standardised": _standardised, "spectrum": _spectrum}


def _squared_transform(net: Net, x: Tensor, length: int, hop: int, is_tapered: bool) -> Tensor:
    """(channels, frames, the squares of each frequency's real parts and then of its imaginary parts).

    The signal is cut into hops, since a convolution over a few wide steps is many times faster than over many narrow.
    """
    hops, reach = x.sides[0] // hop, math.ceil(length / hop)
    if length < 4 or hops < reach:
        raise Unbuildable(f"a signal of {x.sides[0]} steps is too short for it")
    x = net.layer("Cropping1D", x, shape=(hops * hop, x.channels), cropping=(0, x.sides[0] % hop))
    x = net.reshape(net.permute(x, (2, 1)), (x.channels, hops, hop))
    shape = (x.shape[0], hops - reach + 1, 2 * (length // 2 + 1))
    x = net.layer(
        "Conv2D",
        x,
        shape=shape,
        parameters=reach * hop * shape[-1],
        multiply_adds=reach * hop * math.prod(shape),
        filters=shape[-1],
        kernel_size=(1, reach),
        use_bias=False,
        trainable=False,
        initial=partial(_fourier_kernel, length, hop, is_tapered),
    )
    return net.op("power", x, x2=2.0)  # after a convolution, tf2onnx converts `square` wrongly


def _fourier_kernel(length: int, hop: int, is_tapered: bool, _: Supply) -> list[np.ndarray]:
    waves = np.fft.rfft(np.diag(np.hanning(length) if is_tapered else np.ones(length)), norm="ortho")
    kernel = np.pad(np.hstack([waves.real, waves.imag]), ((0, -length % hop), (0, 0)))
    return [kernel.reshape(1, -1, hop, kernel.shape[1])]


def log_mel(net: Net, x: Tensor, bands: int, depth: float, sample_rate: int) -> Tensor:
    """From 1 at the recording's loudest point, whatever its volume, down to -1 at `depth` decibels below that."""
    x, mask = _apart(net, x)
    length, hop = round(_FRAME_SECONDS * sample_rate), max(1, round(_HOP_SECONDS * sample_rate))
    squares = _squared_transform(net, x, length, hop, is_tapered=True)
    mel = partial(_mel_filters, squares.channels // 2, bands, sample_rate)
    x = net.permute(net.conv(squares, bands, 1, bias=False, trainable=False, initial=mel), (2, 1, 3))
    x = net.reshape(x, (x.shape[0], x.shape[1] * bands))
    loudest = net.op("add", net.op("max", x, shape=(1, 1), axis=(1, 2), keepdims=True), x2=1e-12)
    x = net.op("log", net.op("add", net.op("divide", x, loudest), x2=10 ** (-depth / 10)))
    x = net.layer("Rescaling", x, scale=20 / math.log(10) / depth, offset=1.0)
    starts = (slice(None), slice(0, x.sides[0] * hop, hop))
    return _with_mask(net, x, mask and net.op("get_item", mask, shape=(*x.sides, 1), key=starts))


def _mel_filters(bins: int, bands: int, sample_rate: int, _: Supply) -> list[np.ndarray]:
    """Triangles of equal width on the mel scale, none narrower than the step between frequencies."""
    mels = np.log1p(np.linspace(0, sample_rate / 2, bins) / 700)
    centres, spacing = np.linspace(0, mels[-1], bands + 2, retstep=True)
    widths = np.maximum(spacing, np.interp(centres[1:-1], mels, np.gradient(mels)))
    return [np.tile(np.maximum(0, 1 - np.abs(mels[:, None] - centres[1:-1]) / widths), (1, 1, 2, 1))]


def _every(net: Net, x: Tensor, stride: int) -> Tensor:
    shape = (-(-x.sides[0] // stride), x.channels)
    return net.op("get_item", x, shape=shape, key=(slice(None), slice(None, None, stride))) if stride > 1 else x


def _patches(net: Net, x: Tensor, dilation: int) -> Tensor:
    """What a filter sees at each step. A dilated convolution with all the filters takes twice as long."""
    return net.layer(
        "DepthwiseConv1D",
        x,
        shape=(*x.sides, x.channels * _TAPS),
        parameters=x.channels * _TAPS**2,
        multiply_adds=math.prod(x.shape) * _TAPS**2,
        kernel_size=_TAPS,
        depth_multiplier=_TAPS,
        dilation_rate=dilation,
        padding="same",
        use_bias=False,
        trainable=False,
        initial=partial(_one_tap_each, x.channels),
    )


def _one_tap_each(channels: int, _: Supply) -> list[np.ndarray]:
    return [np.eye(_TAPS)[:, None].repeat(channels, axis=1)]


def filter_bank(
    net: Net, x: Tensor, filter_count: int, scales: list[str], pools: list[str], stride: int, seed: int
) -> Tensor:
    """`filter_count` filters at each dilation, each with a threshold that is a quantile of its training outputs."""
    x, mask = _apart(net, x)
    if stride > 1 and x.sides[0] < stride * _FEWEST_STEPS:
        raise Unbuildable(f"a signal of {x.sides[0]} steps is too short for a stride of {stride}")
    windows, readouts = _windows(net, _every(net, mask or net.op("ones_like", _channels(net, x, 0, 1)), stride)), {}
    dilations = np.unique(np.geomspace(1, max(1, (x.sides[0] - 1) // (_TAPS - 1)), _MOST_DILATIONS).astype(int))
    fine, coarse = (each.tolist() for each in np.array_split(dilations, 2))
    for scale in scales:
        pooled: dict[str, list[Tensor]] = {"share": [], "excess": []}
        for dilation in {"level": [0], "fine": fine, "coarse": coarse}[scale]:
            patches = _every(net, _patches(net, x, dilation) if dilation else x, stride)
            # As one matrix, so that TensorFlow makes one step of the product, the bias and the activation.
            rows = net.op("reshape", patches, newshape=(-1, patches.channels))
            filters = partial(_filters, filter_count, dilation, seed)
            options: dict[str, Any] = {
                "activation": "relu",
                "trainable": False,
                "initial": filters,
                "needs_sample": True,
            }
            excess = net.pointwise(rows, filter_count, **options)
            excess = net.op("reshape", excess, newshape=(-1, *excess.shape))
            for kind in dict.fromkeys(pool.removesuffix("_by_quarter") for pool in pools):
                values = excess if kind == "excess" else net.op("minimum", excess, x2=1.0)
                size = {"shape": (_PARTS, filter_count), "multiply_adds": _PARTS * math.prod(values.shape)}
                pooled[kind].append(net.op("matmul", windows, values, **size))  # type: ignore[arg-type]
        by_quarter = {kind: net.concatenate(parts) for kind, parts in pooled.items() if parts}
        for pool in pools if by_quarter else ():
            quarters = by_quarter[pool.removesuffix("_by_quarter")]
            if pool in by_quarter:
                readouts[f"{scale} {pool}"] = net.global_pool(quarters, "average")
            else:  # of fewer filters, for as many values. The step shares no factor with the number of kernels
                shape, fewer = (_PARTS, -(-quarters.channels // 5)), (slice(None), slice(None), slice(None, None, 5))
                readouts[f"{scale} {pool}"] = net.op("get_item", quarters, shape=shape, key=fewer)
    return net.read(readouts)


def _windows(net: Net, mask: Tensor) -> Tensor:
    """(quarters, steps): each step's weight in each quarter of the signal's own length, with soft edges."""
    weights = net.op("divide", mask, _length(net, mask))
    positions = net.op("cumsum", weights, axis=1)
    nearest = net.pointwise(positions, _PARTS, activation="softmax", trainable=False, initial=_quarters)
    return net.permute(net.op("multiply", nearest, weights), (2, 1))


def _quarters(_: Supply, sharpness: float = 60.0) -> list[np.ndarray]:
    """The softmax of -sharpness · (position - centre)², less the term that all quarters share."""
    centres = (np.arange(_PARTS) + 0.5) / _PARTS
    return [2 * sharpness * centres[None], -sharpness * centres**2]


def _filters(count: int, dilation: int, seed: int, supply: Supply) -> list[np.ndarray]:
    """A dilation of 0 means a single tap, which sees the level that kernels summing to zero cannot."""
    assert supply.sample is not None
    taps = _KERNELS[np.arange(count) % len(_KERNELS)] if dilation else np.ones((count, 1))
    rng, own = np.random.default_rng([seed, dilation]), np.flatnonzero(supply.sample.any(axis=1))  # padding is zeros
    patches = supply.sample[rng.choice(own if len(own) else 1, _SAMPLED_STEPS)]
    spreads = patches.reshape(len(patches), -1, taps.shape[1]).std(axis=(0, 2))
    mixed = np.floor(2 ** rng.uniform(0, math.log2(min(len(spreads), _MOST_MIXED_CHANNELS) + 1), count))
    is_read = rng.random((len(spreads), count)).argsort(axis=0) < mixed
    mixing = is_read * rng.choice([-1.0, 1.0], is_read.shape) / np.maximum(spreads, 1e-3)[:, None]
    kernel = (mixing[:, None] * taps.T).reshape(-1, count)
    outputs = np.sort(patches @ kernel.astype(np.float32), axis=0)
    quantiles = (np.arange(1, count + 1) * (1 + math.sqrt(5)) / 2) % 1  # evenly spread, for any count
    thresholds = outputs[(quantiles * len(outputs)).astype(int), np.arange(count)]
    gain = _STEEPNESS / np.maximum(outputs.std(axis=0), 1e-2)
    return [kernel * gain, -thresholds * gain]
