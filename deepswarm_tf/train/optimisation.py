"""How a network is trained by gradient: precision, loss, optimizer and rate."""

import math
import os
from typing import Any

import keras
import numpy as np

from deepswarm_tf.errors import SettingsError
from deepswarm_tf.jobs import Job
from deepswarm_tf.model.network import Network, Scaling, log_scale_loss
from deepswarm_tf.space.backbones import BACKBONES
from deepswarm_tf.train.device import cpu_has_bfloat16, gpu_has_bfloat16
from deepswarm_tf.train.muon import MuonAdam
from deepswarm_tf.train.orders import Setup, takes_class_indices

_CROSS_ENTROPIES = ("categorical_crossentropy", "sparse_categorical_crossentropy", "binary_crossentropy")
_WARM_UP = {"image": 0.05, "signal": 0.15, "flat": 0.15}  # shares of the schedule
_USUAL_RATE, _LABEL_SMOOTHING = 6e-3, 0.1
_STEPS_AT_USUAL_ADAM_RATE, _MAX_ADAM_MULTIPLIER, _NORMALIZATION_BIAS_MULTIPLIER = 10_000, 3.0, 16.0
_MUON_BOOST = {"image": 11.0, "signal": 8.0, "flat": 3.0}


class Optimisation:
    def __init__(self, setup: Setup, scaling: Scaling, is_accelerator: bool) -> None:
        self._problem, self._settings, self._custom = setup.problem, setup.settings, setup.custom
        self._scaling = scaling
        self.is_fast = self._settings.recipe == "fast"
        self.precision = self._precision(is_accelerator)
        self.jit_compile = self._settings.jit_compile is True or (
            self._settings.jit_compile == "auto" and _gains_from_xla(is_accelerator)
        )
        is_tensorflow_on_cpu = keras.backend.backend() == "tensorflow" and not is_accelerator
        self.uses_winograd = is_tensorflow_on_cpu and self.precision == "float32"
        self._given_loss = self._custom.loss or self._settings.loss
        self._loss, self._sparse = self._choose_loss()
        if not self.uses_muon:
            self._given_optimizer()  # a mistake in it shows now, and not as failed trials

    @property
    def uses_muon(self) -> bool:
        return self.is_fast and not (self._custom.optimizer or self._settings.optimizer)

    def compile(self, model: keras.Model, network: Network, job: Job) -> None:
        rate, decay = (getattr(job, name) for name in ("learning_rate", "weight_decay"))
        rate, decay = (
            rate or self._settings.fixed("learning_rate"),
            self._settings.fixed("weight_decay") if decay is None else decay,
        )
        optimizer = self._muon(model, network, job.steps, rate, decay) if self.uses_muon else self._given_optimizer()
        if rate and not self.uses_muon:
            optimizer.learning_rate = rate
        if decay is not None and not self.uses_muon:
            optimizer.weight_decay = decay
        loss = log_scale_loss(network.log_scale) if network.log_scale and not self._given_loss else self._loss
        model.compile(optimizer, loss, jit_compile=self.jit_compile)
        # Variables made during the first step would have TensorFlow trace that step twice.
        model.optimizer.build(model.trainable_variables)

    def encode_targets(self, labels: Any) -> Any:
        if self._problem.task != "classification" or self._sparse:
            return keras.ops.convert_to_tensor(labels)
        return keras.ops.one_hot(labels, self._problem.outputs, dtype="float32")

    def compute_errors(self, targets: Any, outputs: Any) -> Any:
        """For each example of a classification: how far its class's probability is below the smoothed target."""
        if self._sparse:
            targets = keras.ops.one_hot(targets, self._problem.outputs, dtype="float32")
        return keras.ops.relu(1 - keras.ops.sum(targets * outputs, axis=-1) / (1 - self._label_smoothing()))

    def rate_factor(self, progress: float, epoch: float) -> float:
        if self.is_fast:
            warm_up = _WARM_UP[self._problem.kind]
            return min(0.05 + progress / warm_up, (1 - progress) / (1 - warm_up), 1.0)
        return math.prod(factor for after, factor in self._settings.rate_drops.items() if epoch >= after)

    def _precision(self, is_accelerator: bool) -> str:
        if self._settings.precision != "auto":
            return self._settings.precision
        uses_onednn = keras.backend.backend() == "tensorflow" and os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0"
        has_bfloat16 = gpu_has_bfloat16() if is_accelerator else uses_onednn and cpu_has_bfloat16()
        return "mixed_bfloat16" if has_bfloat16 and self._problem.kind == "image" else "float32"

    def _muon(
        self, model: keras.Model, network: Network, steps: int, rate: float | None, decay: float | None
    ) -> keras.Optimizer:
        return MuonAdam(
            rate or _USUAL_RATE,
            network.hidden_kernels(),
            boost=_MUON_BOOST[self._problem.kind],
            decay=min(0.15, 2.5 / math.sqrt(steps)) if decay is None else decay,  # a longer training needs less
            dtype="bfloat16" if self.precision == "mixed_bfloat16" else "float32",
            rate_multipliers=self._get_rate_multipliers(model, network, steps),
        )

    def _get_rate_multipliers(self, model: keras.Model, network: Network, steps: int) -> dict[str, float]:
        """By the path of each variable. Adam moves one by at most the rate in a step, which limits a short training."""
        if backbones := network.architecture.backbones:
            multiplier = min(BACKBONES[name].tuning_rate for name in backbones) / _USUAL_RATE
            return {variable.path: multiplier for variable in network.pretrained_variables()}
        if self._problem.kind != "image":
            return {}
        multiplier = float(np.clip(math.sqrt(_STEPS_AT_USUAL_ADAM_RATE / steps), 1, _MAX_ADAM_MULTIPLIER))
        matrices = {kernel.path for kernel in network.hidden_kernels()}
        return {
            variable.path: multiplier * (_NORMALIZATION_BIAS_MULTIPLIER if variable.name == "beta" else 1)
            for variable in model.trainable_variables
            if variable.path not in matrices
        }

    def _given_optimizer(self) -> keras.Optimizer:
        given = self._custom.optimizer
        if isinstance(given, keras.Optimizer):
            # The user's own class of schedule cannot be rebuilt from its name.
            rate = given._learning_rate
            own = {"learning_rate": rate} if isinstance(rate, keras.optimizers.schedules.LearningRateSchedule) else {}
            optimizer = type(given).from_config({**given.get_config(), **own})
        elif given:
            optimizer = given()
        else:
            config = self._settings.optimizer.model_dump() if self._settings.optimizer else {"name": "adam"}
            try:
                optimizer = type(keras.optimizers.get(config["name"]))(**config)
            except (TypeError, ValueError) as error:
                raise SettingsError(
                    f"DeepSwarm.backend.optimizer: {error}. Use the arguments of Keras's class."
                ) from None
        return optimizer

    def _label_smoothing(self) -> float:
        """None for flat features: it hides how unlikely the unlikely is, and no calibration brings that back."""
        return _LABEL_SMOOTHING if self.is_fast and self._problem.kind != "flat" else 0.0

    def _choose_loss(self) -> tuple[Any, bool]:
        """The loss, and whether it takes class indices and not one-hot rows."""
        given, task = self._given_loss, self._problem.task
        if task == "classification" and (given is None or given in _CROSS_ENTROPIES):
            return keras.losses.CategoricalCrossentropy(label_smoothing=self._label_smoothing()), False
        if given is None and task == "multilabel":
            return keras.losses.BinaryCrossentropy(), False
        if given is None:
            scale = (1 / self._scaling.target_spread).astype(np.float32)
            return lambda truth, guess: keras.ops.mean(keras.ops.multiply(truth - guess, scale) ** 2, axis=-1), False
        if task == "regression" and given in _CROSS_ENTROPIES:
            raise SettingsError(f"DeepSwarm.backend.loss is {given}, but the task is regression. Leave it out.")
        loss = keras.losses.get(given)
        return loss, takes_class_indices(loss)


def _gains_from_xla(is_accelerator: bool) -> bool:
    """On a CPU, TensorFlow's own kernels are faster. PyTorch runs eagerly unless `jit_compile` is true."""
    backend = keras.backend.backend()
    return backend == "jax" or (backend == "tensorflow" and is_accelerator)
