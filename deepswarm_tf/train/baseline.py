"""The user's own model: scored as it is given, trained afresh on our split, and compared with ours row by row."""

import math
from functools import partial
from typing import Any

import keras
import numpy as np

from deepswarm_tf.clock import Clock
from deepswarm_tf.errors import UserError
from deepswarm_tf.model.inference import from_bytes, predict_part, predict_rows
from deepswarm_tf.problem.calibration import average, from_logits
from deepswarm_tf.problem.problem import Part, Problem
from deepswarm_tf.problem.scoring import Scorer
from deepswarm_tf.train.orders import BaselineOrder
from deepswarm_tf.wording import dimensions

_PROBED_ROWS = 32
_BATCH, _MOST_EPOCHS, _PATIENCE = 32, 100, 10  # as most people would call `fit`


class Baseline:
    def __init__(self, content: bytes, problem: Problem) -> None:
        """Raises a `UserError` if the model does not fit the data."""
        self._problem, self._clock = problem, Clock()
        try:
            self._given = from_bytes(content)
            self._shape = self._given.input_shape[1:]
        except Exception as error:  # Keras raises whatever the file's layers do
            raise UserError(
                f"The baseline cannot be loaded ({' '.join(str(error).split())[:300]}). It must be a built Sequential "
                "or functional model in a .keras file, of stock or registered layers and without Lambda."
            ) from error
        if len(self._given.inputs) != 1 or len(self._given.outputs) != 1:
            raise UserError("The baseline has several inputs or outputs. Give a model with one of each.")
        self._shape = self._fitted_shape()
        probe = problem.train.sample(_PROBED_ROWS)
        outputs = self._raw(self._given, probe)
        self._is_binary = problem.task == "classification" and problem.outputs == 2 and outputs.shape[1:] == (1,)
        if outputs.shape[1:] != (problem.outputs,) and not self._is_binary:
            raise UserError(
                f"The baseline gives {dimensions(outputs.shape[1:])} outputs, but this data needs {problem.outputs}. "
                "Give a model of the same classes or targets."
            )
        self._is_softmax = problem.task == "classification" and not self._is_binary
        adds_up = not self._is_softmax or np.allclose(outputs.sum(axis=1), 1, atol=1e-2)
        self._gives_logits = not (adds_up and outputs.min() >= 0 and outputs.max() <= 1)

    def compared(self, order: BaselineOrder) -> dict[str, Any]:
        """On the test data if there is any, and otherwise on the held-out rows."""
        problem, metric, test = self._problem, self._problem.metric, self._problem.test
        assert order.ours
        ends_at, held_out = self._clock.now() + order.seconds, problem.held_out(order.validation_rows)
        parts = [test] if test else held_out
        labels = np.concatenate([part.labels for part in parts])
        outputs = predict_part(from_bytes(order.ours), test) if test else order.held_out
        assert outputs is not None
        ours, began = metric.answers(outputs, order.decision_weights), self._clock.now()
        given = np.concatenate([self._outputs(self._given, part) for part in parts])
        ends_at -= (self._clock.now() - began) * (len(held_out) if test else 0)  # to test the new ones

        models, epochs = list[keras.Model](), list[float]()
        for fold, (train, held) in enumerate(problem.splits(order.validation_rows)):
            seconds = (ends_at - self._clock.now()) / (len(held_out) - fold)
            model, done = self._trained(train, held, seconds, order.seed)
            models.append(model)
            epochs.append(done)
        afresh = np.concatenate([self._outputs(model, held) for model, held in zip(models, held_out, strict=True)])
        judged = Scorer(problem).judge(held_out, afresh)
        if test:
            afresh = average([self._outputs(model, test) for model in models], problem.task)
        against = partial(self._against, labels, ours)
        return {
            "on": "test" if test else "validation",
            "given": against(metric.answers(given, None)),
            "afresh": against(metric.answers(judged.calibration.apply(afresh), judged.decision_weights)),
            "epochs": round(float(np.mean(epochs)), 1),
        }

    def _against(self, labels: np.ndarray, ours: np.ndarray, theirs: np.ndarray) -> dict[str, Any] | None:
        """None for a model whose outputs are not finite."""
        metric = self._problem.metric
        if not math.isfinite(score := metric.score(labels, theirs)):
            return None
        lead = metric.merit(metric.score(labels, ours) - score)
        return {"score": score, "our_lead": lead, "interval": list(metric.gain_interval(labels, ours, theirs))}

    def _trained(self, train: Part, held: Part, seconds: float, seed: int) -> tuple[keras.Model, float]:
        """With the weights of its best epoch; and the epochs that it had."""
        ends_at, model, size = self._clock.now() + seconds, self._afresh(), min(_BATCH, len(train))
        rng, steps = np.random.default_rng(seed), math.ceil(len(train) / size)
        best, best_epoch, weights, seen = math.inf, 0, model.get_weights(), 0
        for epoch in range(_MOST_EPOCHS):
            for rows in np.resize(rng.permutation(len(train)), (steps, size)):  # full batches, for one trace
                sample_weights = None if train.weights is None else train.weights[rows]
                inputs = self._inputs(train.inputs(rows).astype(np.float32))
                model.train_on_batch(inputs, self._targets(train.labels[rows]), sample_weights)
                seen += size
                if self._clock.now() > ends_at:
                    break
            if (loss := float(model.loss(self._targets(held.labels), self._raw(model, held)))) < best:
                best, best_epoch, weights = loss, epoch, model.get_weights()
            if epoch - best_epoch >= _PATIENCE or self._clock.now() > ends_at:
                break
        model.set_weights(weights)
        return model, seen / len(train)

    def _afresh(self) -> keras.Model:
        """What does not train is kept, such as a frozen backbone or an adapted `Normalization`."""
        given, model = self._given, keras.models.clone_model(self._given)
        for old, new in zip(given.non_trainable_weights, model.non_trainable_weights, strict=True):
            new.assign(old)
        if self._problem.task == "regression":
            loss = keras.losses.MeanSquaredError()
        else:
            kind = keras.losses.CategoricalCrossentropy if self._is_softmax else keras.losses.BinaryCrossentropy
            loss = kind(from_logits=self._gives_logits)
        optimizer = getattr(given, "optimizer", None) or keras.optimizers.Adam()
        model.compile(type(optimizer).from_config(optimizer.get_config()), loss)
        return model

    def _fitted_shape(self) -> tuple[int, ...]:
        """That of the baseline's input, with the data's sizes where it takes any."""
        wanted, shape = self._shape, self._problem.shape
        if len(wanted) == len(shape):
            wanted = tuple(own or size for own, size in zip(wanted, shape, strict=True))
        is_resized = self._problem.kind == "image" and wanted[2:] == shape[2:]
        is_same = (
            None not in wanted
            and math.prod(wanted) == math.prod(shape)
            and (len(wanted) != len(shape) or wanted == shape)
        )
        if not (is_resized or is_same):
            raise UserError(
                f"The baseline takes examples of {dimensions(wanted)}, but these are {dimensions(shape)}. "
                "Give a model of the same inputs."
            )
        return wanted

    def _inputs(self, ours: np.ndarray) -> np.ndarray:
        inputs = ours.astype(np.float32) + np.array(self._problem.codec.offset or 0, np.float32)
        if len(self._shape) == 3 == inputs.ndim - 1 and inputs.shape[1:] != self._shape:
            resized = keras.ops.image.resize(inputs, self._shape[:2], antialias=True, data_format="channels_last")
            return keras.ops.convert_to_numpy(resized)
        return inputs.reshape(-1, *self._shape)

    def _targets(self, labels: np.ndarray) -> np.ndarray:
        if self._problem.task != "classification":
            return self._problem.codec.labels.in_units(labels).astype(np.float32)
        classes = np.arange(self._is_binary, self._problem.outputs)
        return (labels[:, None] == classes).astype(np.float32)

    def _raw(self, model: keras.Model, part: Part) -> np.ndarray:
        return predict_rows(model, len(part), lambda rows: self._inputs(part.inputs(rows)))

    def _outputs(self, model: keras.Model, part: Part) -> np.ndarray:
        """As our own models give them."""
        outputs = self._raw(model, part)
        if self._problem.task == "regression":
            return outputs - np.array(self._problem.codec.labels.offset or 0, np.float32)
        if self._gives_logits:
            outputs = from_logits(outputs, "classification" if self._is_softmax else "multilabel")
        return np.hstack([1 - outputs, outputs]) if self._is_binary else outputs
