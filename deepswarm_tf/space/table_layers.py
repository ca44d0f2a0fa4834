"""Embeddings of a table's numbers and levels, after Gorishniy et al. 2022. All are stock layers."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import special

from deepswarm_tf.space.net import Initial, Net, Supply, Tensor, Unbuildable

_MOST_EXPANDED = 8192  # a fitted trial holds them for 10,000 rows

Expansion = Callable[[Net, Tensor, Sequence[int]], Tensor]  # the amounts at these places → each so many times over


def embedded(net: Net, x: Tensor, expand: Expansion, size: int, level_size: int) -> Tensor:
    """The embeddings, beside the input itself."""
    amounts = range(x.channels) if net.facts.amounts is None else [at for at in net.facts.amounts if at < x.channels]
    if x.sides:
        raise Unbuildable(f"it needs flat features, but its input is {x.shape}")
    parts = [_affine(net, x, partial(_flags_as_given, x.channels, amounts, [place for place, _ in net.facts.ranks]))]
    if amounts:
        expanded = expand(net, _picked(net, x, amounts), amounts)
        parts.append(_each_alone(net, expanded, len(amounts), size) if size else expanded)
    if level_size and net.facts.ranks:
        parts.append(_levels(net, x, level_size))
    return net.concatenate(parts)


def ramps(net: Net, x: Tensor, places: Sequence[int], bins: int) -> Tensor:
    """Each rises from -1 to 1 between two neighbouring quantiles."""
    x = _affine(net, _repeated(net, x, bins), partial(_between_quantiles, places, bins))
    return net.op("clip", x, x_min=-1.0, x_max=1.0)


def waves(net: Net, x: Tensor, places: Sequence[int], count: int, scale: float) -> Tensor:
    """A sine and a cosine of each frequency. Those are spread as the sizes of normal draws are."""
    frequencies = scale * 2 * np.pi * special.ndtri(0.5 + (np.arange(count) + 0.5) / (2 * count))
    scales = np.repeat(frequencies, 2 * len(places))
    phases = np.tile(np.repeat([0, np.pi / 2], len(places)), count)
    return net.op("sin", _affine(net, _repeated(net, x, 2 * count), lambda _: [scales, phases]))


def _picked(net: Net, x: Tensor, places: Sequence[int]) -> Tensor:
    if len(places) == x.channels:
        return x
    return net.op("take", x, shape=(len(places),), indices=list(places), axis=1)


def _repeated(net: Net, x: Tensor, times: int) -> Tensor:
    if times * x.channels > _MOST_EXPANDED:
        raise Unbuildable(f"{x.channels:,} numbers would become over {_MOST_EXPANDED:,} features")
    return net.op("tile", x, shape=(times * x.channels,), repeats=(1, times))


def _affine(net: Net, x: Tensor, scale_and_offset: Initial) -> Tensor:
    """A frozen normalisation is the one stock layer that holds a scale and an offset for each feature as weights."""

    def initial(supply: Supply) -> list[np.ndarray]:
        return [*scale_and_offset(supply), np.zeros(x.channels), np.full(x.channels, 0.5)]

    return net.layer("BatchNormalization", x, parameters=4 * x.channels, initial=initial, trainable=False, epsilon=0.5)


def _flags_as_given(width: int, amounts: Sequence[int], ranks: Sequence[int], supply: Supply) -> list[np.ndarray]:
    """Standardised, a rare level would be the largest input of all."""
    scale, offset = supply.input_spread[:width].copy(), np.zeros(width)
    scale[list(amounts)], scale[list(ranks)] = 1, 0
    return [scale, offset]


def _between_quantiles(places: Sequence[int], bins: int, supply: Supply) -> list[np.ndarray]:
    assert supply.rows is not None
    scale, offset = np.zeros((2, bins, len(places)))
    for column, place in enumerate(places):
        values, counts = np.unique(supply.rows[:, place], return_counts=True)
        values = (values - supply.input_mean[place]) / supply.input_spread[place]
        if len(values) > bins + 1:
            # A very common value, such as 0, would otherwise leave no edge for the others.
            weights = np.minimum(counts, counts.sum() / bins)
            shares = (weights.cumsum() - weights / 2) / weights.sum()
            values = np.interp(np.linspace(shares[0], shares[-1], bins + 1), shares, values)
        widths = np.maximum(np.diff(values), 1e-4)
        scale[: len(widths), column] = 2 / widths
        offset[: len(widths), column] = -(values[1:] + values[:-1]) / widths
    return [scale.ravel(), offset.ravel()]


def _each_alone(net: Net, x: Tensor, count: int, size: int) -> Tensor:
    """A dense layer for each of `count` numbers."""
    weights = x.channels * size
    x = net.layer(
        "EinsumDense",
        net.reshape(x, (x.channels // count, count)),
        shape=(count, size),
        parameters=weights,
        multiply_adds=weights,
        equation="abc,cbd->acd",
        output_shape=(count, size),
    )
    return net.flatten(x)


def _levels(net: Net, x: Tensor, size: int) -> Tensor:
    """One table serves all columns: each has its own rows, the first of them for levels with no rank."""
    places, highest = (list(each) for each in zip(*net.facts.ranks, strict=True))
    starts, rows = np.cumsum([0, *highest[:-1]]) + np.arange(len(places)), sum(highest) + len(places)

    def unstandardised(supply: Supply) -> list[np.ndarray]:
        return [supply.input_spread[places], supply.input_mean[places] + starts + 0.5]  # the cast rounds down

    x = net.op("clip", _affine(net, _picked(net, x, places), unstandardised), x_min=0.0, x_max=rows - 0.5)
    x = net.layer(
        "Embedding",
        net.op("cast", x, dtype="int32"),
        shape=(len(places), size),
        parameters=rows * size,
        input_dim=rows,
        output_dim=size,
    )
    return net.flatten(x)
