"""The pen that node types draw with: it notes Keras layers, their shapes and their costs, and builds nothing."""

import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from random import Random
from typing import Any

import numpy as np

Shape = tuple[int, ...]
Places = Callable[[str], list[range]]  # names of features → where they lie in the input
_FIXED_INITIALIZERS = ("zeros", "ones", "zero", "one", "identity")


class Unbuildable(Exception):
    """This node cannot stand at this place in a network."""


@dataclass(frozen=True)
class Tensor:
    index: int  # a node's inputs come first, then the output of each of its operations
    shape: Shape
    is_padded: bool = False  # of signals of unequal length

    @property
    def sides(self) -> Shape:
        return self.shape[:-1]

    @property
    def channels(self) -> int:
        return self.shape[-1]


@dataclass(frozen=True)
class Supply:
    """What a layer's first weights can be made from."""

    tensors: Callable[[str], Mapping[str, np.ndarray]]  # of a backbone
    input_mean: np.ndarray
    input_spread: np.ndarray
    white: float | None
    sample: np.ndarray | None = None  # what reaches the layer from some training examples, if it asked for that
    rows: np.ndarray | None = None  # of flat features: many training examples, as the model is given them


Initial = Callable[[Supply], list[np.ndarray]]


@dataclass(frozen=True)
class Operation:
    layer: str  # a class in keras.layers, or such as "ops.log"
    config: dict[str, Any]
    inputs: tuple[int, ...]
    shape: Shape
    parameters: int
    multiply_adds: int
    initial: Initial | None = None  # in place of random weights
    needs_sample: bool = False

    @property
    def is_trained(self) -> bool:
        return bool(self.parameters and self.config.get("trainable", True))


@dataclass(frozen=True)
class Facts:
    """What node types may know of the data, beside its shape."""

    places_of: Places = lambda names: []
    is_padded: bool = False
    sample_rate: int | None = None
    amounts: tuple[int, ...] | None = None  # the places of flat features that hold an amount; None for all
    ranks: tuple[tuple[int, int], ...] = ()  # those that hold a level's rank, each with the highest
    arithmetic: float = 1.0  # how much slower than the rest of an export its multiply-adds are on this machine
    crossed: int = 0  # so many of the last features belong to crosses
    target_scales: tuple[str, ...] = ("plain",)  # those that suit the targets and the metric, the likelier first


class Net:
    """Convolutions and pools are same-padded, and are 1-D or 2-D according to their input."""

    def __init__(self, *input_shapes: Shape, facts: Facts | None = None, is_padded: bool = False) -> None:
        self.facts = facts or Facts()
        self.inputs = [Tensor(index, shape, is_padded) for index, shape in enumerate(input_shapes)]
        self.operations: list[Operation] = []
        self.readouts: dict[str, int] = {}  # the named parts of the node's output, with their sizes

    def layer(
        self,
        name: str,
        *inputs: Tensor,
        shape: Shape | None = None,
        parameters: int = 0,
        multiply_adds: int = 0,
        initial: Initial | None = None,
        needs_sample: bool = False,
        **config: Any,
    ) -> Tensor:
        """Any stock Keras layer. The shape is that of its first input unless given."""
        shape = tuple(shape or inputs[0].shape)
        indices = tuple(x.index for x in inputs)
        self.operations.append(
            Operation(name, config, indices, shape, parameters, multiply_adds, initial, needs_sample)
        )
        return Tensor(len(self.inputs) + len(self.operations) - 1, shape)

    def op(self, name: str, *inputs: Tensor, shape: Shape | None = None, **arguments: Any) -> Tensor:
        """A function of `keras.ops`."""
        return self.layer(f"ops.{name}", *inputs, shape=shape, **arguments)

    def read(self, readouts: Mapping[str, Tensor]) -> Tensor:
        """Side by side, and by name: trials that read other parts of the same frozen node then share its work."""
        if not readouts:
            raise Unbuildable("it has nothing of that kind to read")
        flat = {name: self.flatten(x) for name, x in readouts.items()}
        self.readouts = {name: x.channels for name, x in flat.items()}
        return self.concatenate(list(flat.values()))

    def conv(
        self,
        x: Tensor,
        filters: int,
        kernel_size: int,
        stride: int = 1,
        bias: bool = True,
        separable: bool = False,
        **config: Any,
    ) -> Tensor:
        window = kernel_size ** len(x.sides) * x.channels
        weights = window + x.channels * filters if separable else window * filters
        sides = _strided(x, stride)
        return self.layer(
            _ranked("SeparableConv" if separable else "Conv", x),
            x,
            shape=(*sides, filters),
            parameters=weights + bias * filters,
            multiply_adds=weights * math.prod(sides),
            filters=filters,
            kernel_size=kernel_size,
            strides=stride,
            padding="same",
            use_bias=bias,
            **config,
        )

    def dense(self, x: Tensor, units: int, bias: bool = True, **config: Any) -> Tensor:
        return self.pointwise(self.flatten(x), units, bias, **config)

    def pointwise(self, x: Tensor, units: int, bias: bool = True, **config: Any) -> Tensor:
        """A dense layer on the channels at each position."""
        weights = x.channels * units
        return self.layer(
            "Dense",
            x,
            shape=(*x.sides, units),
            parameters=weights + bias * units,
            multiply_adds=weights * math.prod(x.sides),
            units=units,
            use_bias=bias,
            **config,
        )

    def pool(self, x: Tensor, kind: str, size: int, stride: int) -> Tensor:
        name = _ranked(f"{kind.title()}Pooling", x)
        return self.layer(
            name, x, shape=(*_strided(x, stride), x.channels), pool_size=size, strides=stride, padding="same"
        )

    def global_pool(self, x: Tensor, kind: str) -> Tensor:
        return self.layer(_ranked(f"Global{kind.title()}Pooling", x), x, shape=(x.channels,))

    def flatten(self, x: Tensor) -> Tensor:
        return self.layer("Flatten", x, shape=(math.prod(x.shape),)) if x.sides else x

    def reshape(self, x: Tensor, shape: Shape) -> Tensor:
        return self.layer("Reshape", x, shape=shape, target_shape=shape)

    def permute(self, x: Tensor, axes: tuple[int, ...]) -> Tensor:
        """Axes count from 1, as in Keras."""
        return self.layer("Permute", x, shape=tuple(x.shape[axis - 1] for axis in axes), dims=axes)

    def padded(self, x: Tensor, amount: int) -> Tensor:
        shape = (*(side + 2 * amount for side in x.sides), x.channels)
        return self.layer(_ranked("ZeroPadding", x), x, shape=shape, padding=amount)

    def concatenate(self, parts: Sequence[Tensor]) -> Tensor:
        shape = (*parts[0].sides, sum(each.channels for each in parts))
        return self.layer("Concatenate", *parts, shape=shape) if parts[1:] else parts[0]

    def norm(self, x: Tensor) -> Tensor:
        # Keras's momentum of 0.99 leaves the moving statistics near their initial values in a short training.
        return self.layer("BatchNormalization", x, parameters=4 * x.channels, momentum=0.8)

    def activation(self, x: Tensor, name: str) -> Tensor:
        return x if name == "linear" else self.layer("Activation", x, activation=name)

    def dropout(self, x: Tensor, rate: float) -> Tensor:
        return self.layer("Dropout", x, rate=rate) if rate else x

    def add(self, x: Tensor, shortcut: Tensor) -> Tensor:
        """The sum, with `shortcut` pooled and projected to the shape of `x` where they differ."""
        if shortcut.sides != x.sides:
            strides = range(2, max(shortcut.sides, default=0) + 1)
            stride = next((stride for stride in strides if _strided(shortcut, stride) == x.sides), None)
            if stride is None:
                raise Unbuildable(f"no pooling turns {shortcut.shape} into {x.shape}")
            shortcut = self.pool(shortcut, "average", stride, stride)
        if shortcut.channels != x.channels:
            shortcut = self.conv(shortcut, x.channels, 1) if x.sides else self.dense(shortcut, x.channels)
        return self.layer("Add", x, shortcut)


def self_contained(kind: type, given: dict[str, Any], seed: int) -> dict[str, Any]:
    """Left to itself, a layer takes its seeds from Python's `random` and its layout from the user's keras.json."""
    config, seeds = dict(given), Random(seed)
    for name, parameter in inspect.signature(kind).parameters.items():
        value = given.get(name, parameter.default)
        if name == "data_format":
            config[name] = value or "channels_last"
        elif name == "seed" and value is None:
            config[name] = seeds.randrange(2**31)
        elif name.endswith("_initializer") and isinstance(value, str) and value.lower() not in _FIXED_INITIALIZERS:
            config[name] = {"class_name": value, "config": {"seed": seeds.randrange(2**31)}}
    return config


def _ranked(name: str, x: Tensor) -> str:
    if not x.sides:
        raise Unbuildable(f"{name} needs an image or a signal, but its input is flat")
    return f"{name}{len(x.sides)}D"


def _strided(x: Tensor, stride: int) -> Shape:
    if stride > 1 and x.sides and max(x.sides) == 1:
        raise Unbuildable("it would go under one pixel")
    return tuple(-(-side // stride) for side in x.sides)
