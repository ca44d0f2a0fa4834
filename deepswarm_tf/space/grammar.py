"""The `Nodes:` section, checked: known types, valid attributes, and a way from every node to the output."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from deepswarm_tf.errors import SettingsError, suggest
from deepswarm_tf.settings.load import describe_invalid
from deepswarm_tf.settings.schema import NodeSettings, Settings
from deepswarm_tf.space.net import Shape
from deepswarm_tf.space.node_types import NODE_TYPES, NodeType
from deepswarm_tf.space.stock_layers import PREFIX, stock_node_type

_OUTPUT_ACTIVATION = {"classification": "softmax", "multilabel": "sigmoid", "regression": "linear"}


@dataclass(frozen=True)
class Node:
    name: str
    type: str
    function: NodeType
    attributes: Mapping[str, tuple[Any, ...]]
    transitions: Mapping[str, float]  # a heuristic of 0 is taken only to complete a path


class Grammar:
    def __init__(self, settings: Settings) -> None:
        self._written, self.starts = settings.nodes, settings.starts
        self.nodes = {name: _node(name, node, settings.nodes) for name, node in settings.nodes.items()}
        self.input, self.output = self._only("Input"), self._only("Output")
        self.completions = self._completions()
        self._check_order(settings.search.spatial_nodes or (), settings.search.flat_nodes or ())

    @property
    def backbones(self) -> list[str]:
        nodes = (node for node in self.nodes.values() if node.type == "Pretrained")
        return list(dict.fromkeys(name for node in nodes for name in node.attributes["backbone"]))

    @property
    def can_train(self) -> bool:
        """Whether some walk passes no `Ridge`."""
        return self.output.name in self._reached(lambda node: node.type != "Ridge")

    def _reached(self, is_open: Callable[[Node], bool]) -> list[str]:
        reached = [self.input.name]
        for name in reached:
            reached += [key for key in self.nodes[name].transitions if key not in reached and is_open(self.nodes[key])]
        return reached

    def keep_backbones(self, available: Collection[str]) -> None:
        """Closes the ways to the others, and drops the nodes that can then no longer be reached."""
        closed = set()
        for name, node in self.nodes.items():
            if node.type == "Pretrained":
                left = tuple(each for each in node.attributes["backbone"] if each in available)
                self.nodes[name] = replace(node, attributes={**node.attributes, "backbone": left})
                closed |= set() if left else {name}
        if not closed:
            return
        reached = self._reached(lambda node: node.name not in closed)
        if self.output.name not in reached:
            raise SettingsError(
                f"Every way through these Nodes leads through {' or '.join(sorted(closed))}, and no pretrained weights "
                "are at hand. Allow them with DeepSwarm.pretrained, go online, or add other nodes."
            )
        self.nodes = {
            name: replace(node, transitions={key: value for key, value in node.transitions.items() if key in reached})
            for name, node in self.nodes.items()
            if name in reached
        }
        self.input, self.completions = self.nodes[self.input.name], self._completions()

    def check_against(self, shape: Shape, task: str, outputs: int) -> None:
        """Refuse what the file says of the data, where the data says otherwise."""
        written = self._written[self.input.name].attributes.get("shape", ())
        for given in [written] if written and not isinstance(written[0], list | tuple) else written:
            if shape not in (tuple(given), (*given, 1)):
                raise _contradiction(f"{self.input.name}.attributes.shape", list(given), list(shape))
        binary = task == "classification" and outputs == 2  # often written as one sigmoid
        allowed: dict[str, list[Any]] = {
            "output_size": [outputs, *[1] * binary],
            "activation": [_OUTPUT_ACTIVATION[task], *["sigmoid"] * binary],
        }
        for attribute, options in self.output.attributes.items():
            for given in options:
                if given not in allowed[attribute]:
                    raise _contradiction(f"{self.output.name}.attributes.{attribute}", given, allowed[attribute][0])
        for node in self.nodes.values():
            if node.type[-2:] in ("1D", "2D") and int(node.type[-2]) != len(shape) - 1:
                raise SettingsError(
                    f"Nodes.{node.name}.type is {node.type}, which does not fit examples of shape {list(shape)}. "
                    "Change it, or leave `Nodes:` out to use the shipped nodes for this data."
                )

    def _only(self, type_name: str) -> Node:
        found = [node for node in self.nodes.values() if node.type == type_name]
        if len(found) != 1:
            raise SettingsError(f"Nodes should have exactly one node of type {type_name}; found {len(found)}.")
        return found[0]

    def _completions(self) -> dict[str, tuple[Node, ...]]:
        """For each node, the shortest way on to the output; the heaviest heuristic breaks ties."""
        ways: dict[str, tuple[Node, ...]] = {self.output.name: ()}
        while len(ways) < len(self.nodes):
            found = {}
            for node in self.nodes.values():
                exits = [name for name in node.transitions if name in ways]
                if exits and node.name not in ways:
                    step = max(exits, key=node.transitions.__getitem__)
                    found[node.name] = (self.nodes[step], *ways[step])
            if not found:
                stuck = [name for name in self.nodes if name not in ways]
                raise SettingsError(
                    f"Nodes.{stuck[-1]}.transitions: there is no way to the output from {', '.join(stuck)}. "
                    f"Add a transition that leads to {self.output.name}."
                )
            ways.update(found)
        return ways

    def _check_order(self, spatial: tuple[str, ...], flat: tuple[str, ...]) -> None:
        for key, names in (("spatial_nodes", spatial), ("flat_nodes", flat)):
            for name in names:
                if name not in self.nodes:
                    raise SettingsError(f"DeepSwarm.{key}: '{name}' is not a node. {suggest(name, self.nodes)}")
        for node in self.nodes.values():
            for target in node.transitions:
                flat_to_spatial = node.name in set(flat) - set(spatial) and target in set(spatial) - set(flat)
                if flat_to_spatial or target == self.input.name or node is self.output:
                    raise SettingsError(
                        f"Nodes.{node.name}.transitions.{target} goes backwards: a walk runs from the input, "
                        "through spatial nodes, then flat nodes, to the output. Remove it."
                    )


def _contradiction(key: str, given: Any, actual: Any) -> SettingsError:
    return SettingsError(f"Nodes.{key} is {given}, but the data needs {actual}. Correct it, or leave it out.")


def _node(name: str, written: NodeSettings, names: Mapping[str, Any]) -> Node:
    function = _function(f"Nodes.{name}.type", written.type)
    for target in written.transitions:
        if target not in names:
            raise SettingsError(f"Nodes.{name}.transitions.{target} is not a node. {suggest(target, names)}")
    known = attributes_of(function)
    attributes = {}
    for attribute, options in written.attributes.items():
        key = f"Nodes.{name}.attributes.{attribute}"
        if (written.type, attribute) == ("Input", "shape"):
            continue
        if attribute not in known:
            raise SettingsError(f"{key} is not an attribute of {written.type}. {suggest(attribute, known)}")
        attributes[attribute] = _options(key, options, function, attribute)
    for attribute, parameter in known.items():
        if parameter.default is parameter.empty and attribute not in attributes:
            raise SettingsError(
                f"Nodes.{name}.attributes.{attribute} is missing. {written.type} needs a list of choices."
            )
    return Node(name, written.type, function, attributes, written.transitions)


def _function(key: str, type_name: str) -> NodeType:
    if type_name.startswith(PREFIX):
        try:
            return stock_node_type(type_name)
        except SettingsError as error:
            raise SettingsError(f"{key}: {error}") from None
    if type_name not in NODE_TYPES:
        raise SettingsError(f"{key}: '{type_name}' is not a node type. {suggest(type_name, NODE_TYPES)}")
    return NODE_TYPES[type_name]


def _options(key: str, options: tuple[Any, ...], function: NodeType, attribute: str) -> tuple[Any, ...]:
    if not options or any(isinstance(option, list | tuple | dict) for option in options):
        raise SettingsError(f"{key} should list at least one choice, each a number or a word; found {list(options)}.")
    try:
        return tuple(dict.fromkeys(_validator(function, attribute).validate_python(option) for option in options))
    except ValidationError as error:
        raise SettingsError(f"{key} {describe_invalid(error.errors())}") from None


def attributes_of(function: NodeType) -> dict[str, inspect.Parameter]:
    return dict(list(inspect.signature(function).parameters.items())[2:])


@cache
def _validator(function: NodeType, attribute: str) -> TypeAdapter[Any]:
    return TypeAdapter(get_type_hints(function, include_extras=True).get(attribute, Any))
