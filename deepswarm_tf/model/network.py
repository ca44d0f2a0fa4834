"""An architecture as Keras layers, between the data's scaling and the task's output."""

import math
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from random import Random
from typing import Any

import keras
import numpy as np

from deepswarm_tf.problem.calibration import Calibration
from deepswarm_tf.problem.log_targets import LogScale
from deepswarm_tf.problem.problem import Problem
from deepswarm_tf.problem.trends import Trend
from deepswarm_tf.space.architecture import Architecture
from deepswarm_tf.space.net import Operation, Supply, self_contained
from deepswarm_tf.storage import pretrained
from deepswarm_tf.storage.weights import Weights

_SCALING_VALUES = 4_000_000  # enough to estimate a mean and a spread
_MOST_SUPPLIED_ROWS = 20_000
_SAMPLE_STEPS, _SAMPLE_ROWS = 16_000, (8, 64)  # likewise, for the thresholds of filters


@dataclass(frozen=True)
class Scaling:
    """What every candidate of a run shares: the two ends of the model."""

    shape: tuple[int, ...]
    task: str
    input_mean: np.ndarray
    input_spread: np.ndarray
    target_mean: np.ndarray
    target_spread: np.ndarray
    scale_logits: bool
    supply: Supply
    log_scale: LogScale | None = None
    trend: Trend | None = None

    @classmethod
    def learn(cls, problem: Problem, scale_logits: bool, weights_folder: str | None = None) -> "Scaling":
        size = math.prod(problem.shape)
        rows = problem.train.sample(max(64, _SCALING_VALUES // size))
        values = rows.inputs(np.arange(len(rows))).reshape(-1, problem.shape[-1])
        inputs = _mean_and_spread(values[~np.isnan(values[:, 0])] if problem.codec.padded else values)
        targets = _mean_and_spread(problem.train.labels if problem.task == "regression" else np.zeros((1, 1)))
        rows = rows.sample(int(np.clip(_SAMPLE_STEPS // problem.shape[0], *_SAMPLE_ROWS)))
        sample = rows.inputs(np.arange(len(rows))).astype(np.float32)
        supply = Supply(partial(pretrained.tensors, weights_folder), *inputs, problem.codec.white, sample)
        if problem.kind == "flat":
            supply = replace(supply, rows=values[:: 1 + len(values) // _MOST_SUPPLIED_ROWS])
        log_scale = LogScale.learn(problem)
        return cls(problem.shape, problem.task, *inputs, *targets, scale_logits, supply, log_scale, problem.trend)

    def log_scale_of(self, architecture: Architecture) -> LogScale | None:
        return self.log_scale if architecture.has_log_target else None

    def damping(self, architecture: Architecture) -> float:
        """Small logits let the last layer take the same high rate as the rest."""
        features = architecture.layers[-1].multiply_adds / architecture.layers[-1].shape[0]
        return min(1.0, 4 / math.sqrt(max(features, 1))) if self.scale_logits else 1.0


def _mean_and_spread(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean, spread = values.mean(0, dtype=np.float64), values.std(0, dtype=np.float64)
    return mean, np.where(spread > 1e-6 * abs(mean), spread, np.maximum(abs(mean), 1.0))


class Network:
    """Inputs → logits, or values in the targets' units. Callable any number of times, with shared weights."""

    def __init__(
        self,
        architecture: Architecture,
        scaling: Scaling,
        precision: str | None = None,
        prefix: str = "",
        seed: int = 0,
        weight: float = 1.0,
    ) -> None:
        """With a `precision` it is made for training. Without, it is float32 and all its layers are stock.

        Its outputs are multiplied by `weight`.
        """
        self.architecture, self._precision, self._prefix = architecture, precision, prefix
        self._count, self._seeds = 0, Random(seed)
        scale = 1 / scaling.input_spread
        self._entry = _affine(
            f"{prefix}standardise", scale, -scaling.input_mean * scale, is_flat=len(scaling.shape) == 1
        )
        self._layers = [
            [self._layer(operation, layer is architecture.layers[-1]) for operation in layer.operations]
            for layer in architecture.layers
        ]
        name = "units" if scaling.task == "regression" else "logits"
        damping, self.log_scale = scaling.damping(architecture), scaling.log_scale_of(architecture)
        if logs := self.log_scale:
            self._exit = [
                *_affine(f"{prefix}logarithms", damping * logs.spread, logs.mean),
                lambda x: keras.ops.exp(keras.ops.minimum(x, logs.highest.astype(np.float32))),
                *_affine(prefix + name, weight * logs.unit, -weight * logs.unit),
            ]
        else:
            self._exit = _affine(prefix + name, weight * damping * scaling.target_spread, weight * scaling.target_mean)
        self._supply, self._built_count = scaling.supply, 0
        needs_sample = [any(operation.needs_sample for operation in layer.operations) for layer in architecture.layers]
        if any(needs_sample):
            self.features(keras.ops.convert_to_tensor(scaling.supply.sample), 1 + int(np.flatnonzero(needs_sample)[-1]))

    def __call__(self, x: Any) -> Any:
        return _through(self._exit, self.features(x))

    def features(self, x: Any, layer_count: int | None = None) -> Any:
        """The output of the architecture's last layer, or of the last of its first `layer_count`."""
        outputs, layers = {-1: _through(self._entry, x)}, self.architecture.layers[:layer_count]
        for position, (layer, keras_layers) in enumerate(zip(layers, self._layers, strict=False)):
            tensors = [outputs[index] for index in layer.inputs]
            last_reader = {index: operation for operation in layer.operations for index in operation.inputs}
            for operation, keras_layer in zip(layer.operations, keras_layers, strict=True):
                inputs = [tensors[index] for index in operation.inputs]
                for index in (index for index in operation.inputs if last_reader[index] is operation):
                    tensors[index] = None  # on a sample, they would add up to gigabytes
                if operation.initial and position >= self._built_count:
                    sample = (
                        keras.ops.convert_to_numpy(inputs[0]).astype(np.float32) if operation.needs_sample else None
                    )
                    keras_layer.build(tuple(inputs[0].shape))
                    assign_variables(keras_layer.weights, operation.initial(replace(self._supply, sample=sample)))
                is_layer = isinstance(keras_layer, keras.Layer)
                tensors.append(keras_layer(inputs) if is_layer and len(inputs) > 1 else keras_layer(*inputs))
            outputs[position] = tensors[-1] if keras_layers else tensors[0]
        self._built_count = len(layers)
        return outputs[len(layers) - 1]

    def get_weights(self) -> Weights:
        return [read_variables(variables) for variables in self._variables()]

    def set_weights(self, weights: Weights) -> None:
        """Sets as many of the first layers as are given. One that is given no values keeps its own."""
        for variables, values in zip(self._variables(), weights, strict=False):
            if values:
                assign_variables(variables, values)

    def start_near_identity(self) -> None:
        """Convolutions that begin by passing their input through learn sooner, most of all in deep networks."""
        convolutions = [
            each for each in self._learnt_from_nothing() if type(each) in (keras.layers.Conv1D, keras.layers.Conv2D)
        ]
        for convolution in convolutions[1:]:
            (kernel,) = read_variables([convolution.kernel])
            passed = np.arange(min(kernel.shape[-2:]))
            kernel[..., passed] *= 0.2
            kernel[(*((side - 1) // 2 for side in kernel.shape[:-2]), passed, passed)] = 0.5
            convolution.kernel.assign(kernel)

    def get_layers(self, layer_class: type) -> list[Any]:
        return [layer for _, layer in chain(*self._drawn()) if type(layer) is layer_class]

    def hidden_kernels(self) -> list[Any]:
        """The matrices between the first weighted layer and the last."""
        return [each.kernel for each in self._learnt_from_nothing() if getattr(each, "kernel", None) is not None][1:-1]

    def pretrained_variables(self) -> list[Any]:
        loaded = (layer for operation, layer in chain(*self._drawn()) if operation.initial)
        return [weight for layer in loaded for weight in layer.trainable_weights]

    def _learnt_from_nothing(self) -> list[Any]:
        return [layer for operation, layer in chain(*self._drawn()) if layer.trainable and not operation.initial]

    def _variables(self) -> list[list[Any]]:
        """Without the frozen ones that can be had again."""
        return [
            [weight for operation, each in pairs if each.trainable or not operation.initial for weight in each.weights]
            for pairs in self._drawn()
        ]

    def _drawn(self) -> list[list[tuple[Operation, keras.Layer]]]:
        return [
            [pair for pair in zip(layer.operations, keras_layers, strict=True) if isinstance(pair[1], keras.Layer)]
            for layer, keras_layers in zip(self.architecture.layers, self._layers, strict=True)
        ]

    def _layer(self, operation: Operation, is_output: bool) -> Any:
        if operation.layer.startswith("ops."):
            return partial(getattr(keras.ops, operation.layer.removeprefix("ops.")), **operation.config)
        kind = getattr(keras.layers, operation.layer)
        is_spatial_norm = kind is keras.layers.BatchNormalization and len(operation.shape) > 1
        if is_spatial_norm and self._precision and keras.backend.backend() == "tensorflow":
            from deepswarm_tf.model.fused_norm import FusedBatchNormalization

            kind = FusedBatchNormalization
        self._count += 1
        name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", operation.layer).lower()
        dtype = "float32" if is_output else self._precision or "float32"
        config = self_contained(getattr(keras.layers, operation.layer), operation.config, self._seeds.randrange(2**31))
        if operation.initial:  # random values would take longer to draw than the real ones to load
            config |= {key: "zeros" for key in config if key.endswith("_initializer")}
        # Not `reshape_3`, which Keras may give to an operation.
        return kind(**config, dtype=dtype, name=f"{self._prefix}layer{self._count}_{name}")


def _affine(name: str, scale: np.ndarray, offset: np.ndarray, is_flat: bool = True) -> list[keras.Layer]:
    """Layers for `x * scale + offset` along the last axis, whatever `image_data_format` is where they are loaded.

    Under channels_first, `Rescaling` pads the shape of a list of scales to three axes.
    """
    options = {"dtype": "float32", "name": name}
    if scale.size == 1:
        is_identity = scale.item() == 1 and not offset.any()
        return [] if is_identity else [keras.layers.Rescaling(scale.item(), offset.squeeze().tolist(), **options)]
    if not is_flat:
        return [keras.layers.Rescaling([[scale.tolist()]], offset.tolist(), **options)]
    # `Normalization` divides by no less than 1e-7, so the largest scale is applied first.
    ratios = scale.max() / scale
    return [
        keras.layers.Rescaling(float(scale.max()), dtype="float32", name=f"{name}_all"),
        keras.layers.Normalization(mean=(-offset * ratios).tolist(), variance=(ratios**2).tolist(), **options),
    ]


def log_scale_loss(logs: LogScale) -> Callable[[Any, Any], Any]:
    """The squared error of the logarithms. That would aim below the mean; Poisson's deviance does not."""
    unit, typical = logs.unit.astype(np.float32), np.exp(logs.mean).astype(np.float32)

    def loss(*truth_and_guess: Any) -> Any:
        truth, guess = (keras.ops.maximum(keras.ops.divide(values, unit) + 1, 1e-6) for values in truth_and_guess)
        error = keras.ops.log(truth / guess)
        losses = keras.ops.divide(2 * (truth * error - truth + guess), typical) if logs.wants_means else error**2
        return keras.ops.mean(keras.ops.divide(losses, (logs.spread**2).astype(np.float32)), axis=-1)

    return loss


def made_up_inputs(model: keras.Model, count: int) -> np.ndarray:
    """Noise with the mean and spread of the training inputs, which the model's first layers hold."""
    x = np.random.default_rng(0).normal(size=(count, *model.input_shape[1:]))
    for layer in reversed([each for each in model.layers if re.fullmatch("(member1_)?standardise(_all)?", each.name)]):
        if isinstance(layer, keras.layers.Normalization):
            x = x * np.sqrt(layer.input_variance) + layer.input_mean
        else:
            x = (x - layer.offset) / layer.scale
    return x.astype(np.float32)


def _through(layers: Sequence[keras.Layer], x: Any) -> Any:
    for layer in layers:
        x = layer(x)
    return x


def assemble(
    networks: Sequence[Network],
    scaling: Scaling,
    mirrored: Collection[Network] = (),
    calibration: Calibration | None = None,
) -> keras.Model:
    """One model that adds up the networks' logits, and those that the `mirrored` give for the mirror image."""
    inputs = keras.Input(scaling.shape, dtype="float32", name="inputs")
    mirror = keras.ops.flip(inputs, axis=2) if mirrored else None
    trend = scaling.trend
    held = keras.ops.minimum(keras.ops.maximum(inputs, trend.low), trend.high) if trend else inputs
    outputs = [network(held) for network in networks] + [network(mirror) for network in mirrored]
    if trend and trend.below.any():
        excess = keras.ops.subtract(inputs, held)
        outputs.append(keras.ops.matmul(keras.ops.minimum(excess, 0.0), trend.below))
        outputs.append(keras.ops.matmul(keras.ops.maximum(excess, 0.0), trend.above))
    x = keras.layers.Add(dtype="float32", name="blend")(outputs) if len(outputs) > 1 else outputs[0]
    if calibration and calibration.offset is not None:
        x = _through(_affine("calibration", np.array([calibration.scale]), calibration.offset), x)
    if calibration and calibration.low is not None:
        x = keras.ops.maximum(x, calibration.low)
    if calibration and calibration.high is not None:
        x = keras.ops.minimum(x, calibration.high)
    if scaling.task != "regression":
        activation = "softmax" if scaling.task == "classification" else "sigmoid"
        x = keras.layers.Activation(activation, dtype="float32", name="probabilities")(x)
    return keras.Model(inputs, x, name="deepswarm")


def read_variables(variables: Sequence[Any]) -> list[np.ndarray]:
    return [np.array(keras.ops.convert_to_numpy(variable)) for variable in variables]


def assign_variables(variables: Sequence[Any], values: Sequence[np.ndarray]) -> None:
    for variable, value in zip(variables, values, strict=True):
        variable.assign(value)
