"""One candidate's model, optimizer and compiled functions. It is reset between folds, so that it is compiled once."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import keras
import numpy as np
from keras import ops

from deepswarm_tf.jobs import Job
from deepswarm_tf.model.inference import predict_part, split_into_full_batches
from deepswarm_tf.model.network import Network, Scaling, assemble, read_variables
from deepswarm_tf.problem.problem import Part
from deepswarm_tf.space.architecture import Architecture
from deepswarm_tf.storage.weights import Weights
from deepswarm_tf.train.augmentation import Transforms
from deepswarm_tf.train.batches import MAX_BLOCK_STEPS
from deepswarm_tf.train.compilation import compile_function, compute_gradients
from deepswarm_tf.train.device_data import Tensors
from deepswarm_tf.train.optimisation import Optimisation

_MIN_PRIORITY = 0.02  # of an example without error; one that is misclassified has about 1


class Learner:
    def __init__(
        self,
        job: Job,
        architecture: Architecture,
        scaling: Scaling,
        optimisation: Optimisation,
        transforms: Transforms,
        max_row_count: int,
    ) -> None:
        self._job, self._optimisation, self._transforms, self._fill = job, optimisation, transforms, scaling.input_mean
        self.network = Network(architecture, scaling, optimisation.precision, seed=job.seed)
        self.model = assemble([self.network], scaling)
        if optimisation.is_fast:
            self.network.start_near_identity()
        if optimisation.uses_winograd:
            from deepswarm_tf.model.winograd import use_winograd

            for layer in self.network.get_layers(keras.layers.Conv2D):
                use_winograd(layer)
        optimisation.compile(self.model, self.network, job)
        rate = self.model.optimizer.learning_rate
        self.peak_rate = float(rate) if isinstance(rate, keras.Variable) else None

        self._losses = keras.Variable(np.zeros(MAX_BLOCK_STEPS), dtype="float32", trainable=False)
        self.variables = [*self.model.variables, *self.model.optimizer.variables]
        if job.candidates_per_example > 1:
            self._errors = keras.Variable(np.ones(max_row_count), dtype="float32", trainable=False)
            self.variables.append(self._errors)
        self.initial_values = read_variables(self.variables)

        jit_compile = optimisation.jit_compile
        self._step = compile_function(self._train_step, [*self.variables, self._losses], jit_compile)
        self._predict_batch = compile_function(partial(self.model, training=False), self.model.variables, jit_compile)
        self._step_indices = [ops.convert_to_tensor(np.int32(index)) for index in range(MAX_BLOCK_STEPS)]

    def prepare(self, block: Tensors) -> None:
        """Starts to compile the step and the forward pass. Where the backend allows, both compile at once."""
        rates = ops.convert_to_tensor(np.zeros(MAX_BLOCK_STEPS, np.float32))
        self._step.prepare((block, rates, self._step_indices[0]))
        self._predict_batch.prepare((np.zeros((self._job.batch_size, *self.model.input_shape[1:]), np.float32),))

    def train_steps(self, block: Tensors, first_index: int, rates: Sequence[float]) -> list[float]:
        """Runs a step for each of the `rates`, from `first_index` in `block`. Reading their losses is the only wait."""
        indices, rate_table = slice(first_index, first_index + len(rates)), np.zeros(MAX_BLOCK_STEPS, np.float32)
        rate_table[indices] = rates
        device_rates = ops.convert_to_tensor(rate_table)
        calls = [(block, device_rates, index) for index in self._step_indices[indices]]
        self._step.call_repeatedly(calls)
        return ops.convert_to_numpy(self._losses.value)[indices].tolist()

    def predict(self, part: Part, weights: Weights | None = None, mirrored: bool = False) -> np.ndarray:
        if weights:
            self.network.set_weights(weights)
        if not self._optimisation.jit_compile:
            return predict_part(self.model, part, mirrored, may_trace=self._job.purpose == "final")
        rows, direction = split_into_full_batches(len(part), self._job.batch_size), -1 if mirrored else 1
        calls = ((part.inputs(batch)[..., ::direction, :].astype(np.float32),) for batch in rows)
        return np.concatenate(list(map(ops.convert_to_numpy, self._predict_batch.call_repeatedly(calls))))[: len(part)]

    def _train_step(self, block: Tensors, rates: Any, step_index: Any) -> None:
        rows, indices, parameters = (
            ops.take(block[name], step_index[None], axis=0)[0] for name in ("rows", "indices", "augmentation")
        )
        if self._job.candidates_per_example > 1:
            selected = self._select_by_error(rows)
            rows, indices, parameters = (ops.take(values, selected, axis=0) for values in (rows, indices, parameters))
        inputs = self._transforms.augment_batch(ops.take(block["inputs"], indices, axis=0), parameters, self._fill)
        targets = self._optimisation.encode_targets(ops.take(block["labels"], indices, axis=0))
        weights = ops.take(block["weights"], indices, axis=0) if "weights" in block else None
        optimizer = self.model.optimizer

        def compute_loss() -> tuple[Any, Any]:
            outputs = self.model(inputs, training=True)
            loss = self.model.compute_loss(inputs, targets, outputs, weights)
            return optimizer.scale_loss(loss), (loss, outputs)

        gradients, (loss, outputs) = compute_gradients(compute_loss, self.model)
        if self.peak_rate is not None:
            optimizer.learning_rate = ops.take(rates, step_index[None], axis=0)[0]
        optimizer.apply_gradients(zip(gradients, self.model.trainable_variables, strict=True))
        is_this_step = ops.equal(ops.arange(MAX_BLOCK_STEPS, dtype="int32"), step_index)
        self._losses.assign(ops.where(is_this_step, loss, self._losses.value))
        if self._job.candidates_per_example > 1:
            errors = self._optimisation.compute_errors(targets, outputs)
            self._errors.assign(ops.scatter_update(self._errors.value, rows[:, None], errors))

    def _select_by_error(self, rows: Any) -> Any:
        """Samples a batch from the candidate `rows`, in proportion to each one's error when it was last trained on.

        This is the Gumbel top-k method. The candidates are in random order, so the noise can be fixed quantiles.
        """
        noise = -np.log(-np.log((np.arange(rows.shape[0]) + 0.5) / rows.shape[0])).astype(np.float32)
        keys = ops.log(ops.take(self._errors.value, rows, axis=0) + _MIN_PRIORITY)
        return ops.top_k(ops.add(keys, noise), self._job.batch_size)[1]
