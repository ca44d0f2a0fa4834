"""`type: keras.layers.X`: any stock layer as a node. Keras is asked for its shape and size, so this imports it."""

import inspect
import math
from functools import cache
from typing import Any

from deepswarm_tf.errors import SettingsError, suggest
from deepswarm_tf.space.net import Net, Tensor, Unbuildable, self_contained
from deepswarm_tf.space.node_types import NodeType
from deepswarm_tf.startup import import_keras

PREFIX = "keras.layers."
# These run code or read files that their arguments name, which a settings file must not be able to do.
_REFUSED = {"Lambda", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer", "InputLayer", "Input", "Layer"}
_REFUSED |= {"StringLookup", "IntegerLookup", "TextVectorization"}


@cache
def stock_node_type(type_name: str) -> NodeType:
    keras, name = import_keras(), type_name.removeprefix(PREFIX)
    known = [key for key, value in vars(keras.layers).items() if isinstance(value, type) and key not in _REFUSED]
    if name not in known:
        raise SettingsError(f"'{type_name}' is not a Keras layer that can be a node. {suggest(name, known)}")
    kind = getattr(keras.layers, name)

    def draw(net: Net, x: Tensor, **arguments: Any) -> Tensor:
        try:
            layer = kind(**self_contained(kind, arguments, seed=0), dtype="float32")
            shape = tuple(layer(keras.Input(x.shape)).shape[1:])
            parameters = layer.count_params()
        except Exception as error:  # layers refuse arguments and shapes with errors of many types
            raise Unbuildable(" ".join(str(error).split())[:300]) from None
        if not shape or not all(shape):
            raise Unbuildable(f"its output would have the shape {shape}")
        # An estimate: each weight is used once at every position, of the input for a recurrent layer.
        positions = math.prod(x.sides if isinstance(layer, keras.layers.RNN) else shape[:-1])
        return net.layer(name, x, shape=shape, parameters=parameters, multiply_adds=parameters * positions, **arguments)

    own = [each for each in inspect.signature(kind).parameters.values() if each.kind is each.POSITIONAL_OR_KEYWORD]
    drawn_with = list(inspect.signature(draw).parameters.values())[:2]
    attributes = [each.replace(kind=each.KEYWORD_ONLY) for each in own if each.name not in ("name", "dtype")]
    draw.__signature__ = inspect.Signature([*drawn_with, *attributes])  # type: ignore[attr-defined]
    return draw
