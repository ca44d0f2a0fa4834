"""A table's model behind the branches that read its files.

The whole has one input, as any other model has: each row's features, and then the values of each of its files.
"""

from collections.abc import Mapping
from functools import partial
from typing import Any

import keras
import numpy as np

from deepswarm_tf.model.inference import predict_rows
from deepswarm_tf.model.network import Network, Scaling
from deepswarm_tf.problem.problem import Problem
from deepswarm_tf.sources.rows import Rows, taken_from
from deepswarm_tf.space.file_branches import FileBranch
from deepswarm_tf.space.net import Supply
from deepswarm_tf.storage import pretrained

_WHITE = 255.0


def _network(branch: FileBranch, weights_folder: str | None, prefix: str = "") -> Network:
    shape, white = branch.code.shape, None if branch.code.sample_rate else _WHITE
    mean, spread = (np.full(shape[-1], each) for each in ((white / 2, white / 4) if white else (0.0, 1.0)))
    supply = Supply(partial(pretrained.tensors, weights_folder), mean, spread, white, branch.sample)
    scaling = Scaling(shape, "regression", mean, spread, np.zeros(1), np.ones(1), False, supply)
    return Network(branch.architecture, scaling, prefix=prefix)


def branch_outputs(branch: FileBranch, weights_folder: str | None, parts: list[Rows]) -> np.ndarray:
    inputs = keras.Input(branch.code.shape, dtype="float32")
    model = keras.Model(inputs, _network(branch, weights_folder).features(inputs))
    return predict_rows(model, sum(map(len, parts)), partial(taken_from, parts))


def reading_files(problem: Problem, branches: Mapping[str, FileBranch], weights_folder: str | None) -> keras.Model:
    """From the whole input to the features that the table's networks were trained on."""
    code = problem.codec.table
    assert code
    inputs: Any = keras.Input(
        (code.width + sum(each.size for each in code.files.values()),), dtype="float32", name="inputs"
    )
    parts, done, start = [], 0, code.width
    for number, (name, file) in enumerate(code.files.items(), start=1):
        places, (kernel, bias), prefix = code.places_of(name), problem.file_heads[name], f"file{number}_"
        values = keras.layers.Reshape(file.shape, dtype="float32", name=f"{prefix}values")(
            inputs[:, start : start + file.size]
        )
        head = keras.layers.Dense(len(bias), dtype="float32", name=f"{prefix}head")
        features = head(_network(branches[name], weights_folder, prefix).features(values))
        head.set_weights([kernel, bias])
        parts += [inputs[:, done : places.start + 1], features * inputs[:, places.start : places.start + 1]]
        done, start = places.stop, start + file.size
    parts += [inputs[:, done : code.width]] if done < code.width else []
    return keras.Model(inputs, keras.layers.Concatenate(dtype="float32", name="features")(parts))


def behind(reader: keras.Model, model: keras.Model) -> keras.Model:
    return keras.Model(reader.inputs[0], model(reader.outputs[0]), name="deepswarm_with_files")


def table_model(whole: keras.Model) -> keras.Model:
    """The reverse of `behind`."""
    return whole.layers[-1]
