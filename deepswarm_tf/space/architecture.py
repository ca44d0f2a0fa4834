"""An architecture: a graph of layers as plain data, with its shapes, its costs and a stable hash."""

import hashlib
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

from deepswarm_tf.space.cost import Cost
from deepswarm_tf.space.export_cost import FILE_BYTES, export_bytes, export_ms
from deepswarm_tf.space.net import Facts, Net, Operation, Shape
from deepswarm_tf.space.node_types import NODE_TYPES, READOUTS, NodeType

Attributes = tuple[tuple[str, Any], ...]
_INPUT_PASSES = 4  # reading, converting, standardising and casting


@dataclass(frozen=True)
class Layer:
    type: str
    attributes: Attributes
    inputs: tuple[int, ...]  # positions of earlier layers; -1 is the data
    shape: Shape
    parameters: int
    multiply_adds: int
    activations: int  # values written on the way, which cost time as multiply-adds do
    operations: tuple[Operation, ...] = field(default=(), compare=False, repr=False)
    readouts: tuple[tuple[str, int], ...] = field(default=(), compare=False, repr=False)  # names and sizes
    is_padded: bool = field(default=False, compare=False, repr=False)
    size: int = field(default=0, compare=False, repr=False)  # as in `Cost`
    latency: float = field(default=0.0, compare=False, repr=False)
    arithmetic: float = field(default=1.0, compare=False, repr=False)  # as in `Facts`, for tracing it again

    def __str__(self) -> str:
        attributes = ", ".join(f"{name}={value}" for name, value in self.attributes)
        return f"{self.type}({attributes})" if attributes else self.type


@lru_cache(maxsize=20_000)
def trace_layer(
    name: str,
    function: NodeType,
    attributes: Attributes,
    inputs: tuple[int, ...],
    shapes: tuple[Shape, ...],
    facts: Facts | None = None,
    is_padded: bool = False,
) -> Layer:
    net = Net(*shapes, facts=facts, is_padded=is_padded)
    result = function(net, net.inputs[0], **dict(attributes))
    operations = tuple(net.operations)
    return Layer(
        name,
        attributes,
        inputs,
        result.shape,
        sum(operation.parameters for operation in operations),
        sum(operation.multiply_adds for operation in operations),
        sum(math.prod(operation.shape) for operation in operations if operation.layer != "ops.reshape")
        + (inputs == (-1,)) * _INPUT_PASSES * math.prod(shapes[0]),
        operations,
        tuple(net.readouts.items()),
        result.is_padded,
        export_bytes(operations),
        export_ms(operations, shapes[0] if inputs == (-1,) else None, net.facts.arithmetic),
        net.facts.arithmetic,
    )


def _briefly(attribute: tuple[str, Any]) -> str:
    return "no crosses" if attribute == ("crosses", False) else str(attribute[1])


def fitted_on(branches: Sequence["Architecture"], outputs: int) -> "Architecture":
    """The reverse of `Architecture.branches`, for branches that begin with the same layer."""
    layers, ends = [branches[0].layers[0]], list[int]()

    def add(name: str, attributes: Attributes, *inputs: int) -> None:
        layers.append(trace_layer(name, NODE_TYPES[name], attributes, inputs, tuple(layers[at].shape for at in inputs)))

    for branch in branches:
        if ends:
            add("Branch", (), 0)
        start = len(layers) - 1
        layers += [replace(each, inputs=tuple(at + start for at in each.inputs)) for each in branch.layers[1:]]
        ends.append(len(layers) - 1)
    add("Join", (), *ends)
    add("Ridge", (), len(layers) - 1)
    add("Output", (("output_size", outputs),), len(layers) - 1)
    return Architecture(tuple(layers))


@dataclass(frozen=True)
class Architecture:
    layers: tuple[Layer, ...]

    @cached_property
    def parameters(self) -> int:
        return sum(layer.parameters for layer in self.layers)

    @cached_property
    def multiply_adds(self) -> int:
        return sum(layer.multiply_adds for layer in self.layers)

    @cached_property
    def activations(self) -> int:
        return sum(layer.activations for layer in self.layers)

    @property
    def cost(self) -> Cost:
        return self.cost_with(self.is_mirrored)

    def cost_with(self, mirrored: bool) -> Cost:
        size, latency = sum(layer.size for layer in self.layers), sum(layer.latency for layer in self.layers)
        cost = Cost(self.parameters, self.multiply_adds, size=FILE_BYTES + size, latency=latency)
        return cost.mirrored() if mirrored else cost

    @property
    def is_mirrored(self) -> bool:
        return self.is_fitted and dict(self.layers[-2].attributes).get("mirror", False)

    @property
    def has_log_target(self) -> bool:
        return ("target", "log") in self.layers[0].attributes

    @property
    def backbones(self) -> list[str]:
        return [dict(layer.attributes)["backbone"] for layer in self.layers if layer.type == "Pretrained"]

    @property
    def is_fitted(self) -> bool:
        """Whether its one trained layer is solved for in closed form."""
        return self.layers[-2:][0].type == "Ridge" and self.layers[-1].type == "Output"

    @cached_property
    def branches(self) -> list["Architecture"]:
        """Of a fitted network: each way from the input to the head, as a network of its own."""
        body = self.layers[: -3 if self.layers[-3].type == "Join" else -2]
        starts = [0, *(place for place, layer in enumerate(body) if layer.type == "Branch"), len(body)]
        return [
            Architecture(
                (
                    body[0],
                    *(replace(each, inputs=tuple(at - start for at in each.inputs)) for each in body[start + 1 : end]),
                )
            )
            for start, end in pairwise(starts)
        ]

    @cached_property
    def source(self) -> str:
        """Of a branch: a key that it shares with those that differ only in which of its outputs they read."""
        last = self.layers[-1]
        attributes = tuple(each for each in last.attributes if each[0] not in READOUTS.get(last.type, ()))
        return Architecture((*self.layers[:-1], replace(last, attributes=attributes))).key

    def reading(self, readouts: Collection[str] | None = None) -> "Architecture":
        """Of a branch: the smallest of its source that has these readouts, or else all."""
        last, before = self.layers[-1], self.layers[-2:][0]
        if last.type not in READOUTS:
            return self
        named = {word for name in readouts or () for word in name.split()}
        lists = {
            name: "+".join(word for word in words if readouts is None or word in named)
            for name, words in READOUTS[last.type].items()
        }
        attributes = tuple((dict(last.attributes) | lists).items())
        wider = trace_layer(
            last.type,
            NODE_TYPES[last.type],
            attributes,
            last.inputs,
            (before.shape,),
            Facts(arithmetic=last.arithmetic),
            before.is_padded,
        )
        return Architecture((*self.layers[:-1], wider))

    @property
    def readouts(self) -> dict[str, int]:
        """Of a branch: the named parts of its output, with their sizes."""
        return dict(self.layers[-1].readouts) or {"": math.prod(self.layers[-1].shape)}

    @cached_property
    def prefixes(self) -> tuple[str, ...]:
        """For each layer, a hash of it and all before it. Equal hashes mean that weights can be shared."""
        digest, hashes = hashlib.sha256(), []
        for layer in self.layers:
            digest.update(repr((layer.type, sorted(layer.attributes), layer.inputs)).encode())
            hashes.append(digest.hexdigest()[:16])
        return tuple(hashes)

    @property
    def key(self) -> str:
        return self.prefixes[-1]

    def shared_layers(self, other: "Architecture") -> int:
        return sum(mine == theirs for mine, theirs in zip(self.prefixes, other.prefixes, strict=False))

    def shared_work(self, other: "Architecture") -> float:
        """The share of the multiply-adds that lies in the layers whose weights could be shared."""
        return sum(layer.multiply_adds for layer in self.layers[: self.shared_layers(other)]) / self.multiply_adds

    def __str__(self) -> str:
        return " > ".join(map(str, self.layers))

    def brief(self) -> str:
        """The layers with their attributes' values only."""
        shown = (
            layer
            for layer in self.layers
            if layer.type not in ("Input", "Join") or set(layer.attributes) - {("downscale", 1)}
        )
        values = ((layer.type, ",".join(map(_briefly, layer.attributes))) for layer in shown)
        return " ".join(f"{name}({listed})" if listed else name for name, listed in values)

    def to_plain(self) -> list[list[Any]]:
        """All but the operations, which the node types give again."""
        return [
            [
                each.type,
                dict(each.attributes),
                each.inputs,
                each.shape,
                each.parameters,
                each.multiply_adds,
                each.activations,
            ]
            for each in self.layers
        ]

    @classmethod
    def from_plain(cls, plain: list[list[Any]]) -> "Architecture":
        return cls(
            tuple(
                Layer(name, tuple(attributes.items()), tuple(inputs), tuple(shape), *costs)
                for name, attributes, inputs, shape, *costs in plain
            )
        )
