"""A network's raw outputs → true rates, and values on the side of zero where the targets are.

Class weights, label smoothing and overfitting all bend a network's probabilities. With `q` the raw probabilities, `w`
the class weights and `π` the classes' shares of the training data, the *evidence* for a class is
`log q − log w − log π`: what an example adds to the base rate. The calibrated logits are

    a · evidence + c · log π + b

with `a`, `c` and `b` fitted to held-out examples. At `a = c = 1` this only undoes the weights, and at `a = 0` it is the
constant guess. It is linear in the network's logits, so one layer puts it inside the saved model.
"""

from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from deepswarm_tf.sources.examples import Task

# Standard deviations of the priors. That of `b` is tight: it has a value for each class, and could learn the
# held-out rows by heart.
_SCALE_PRIOR, _BIAS_PRIOR = 1.0, 0.2
_LEAST_SCALE = 0.01  # above zero, so that examples keep their order
_FITTED_VALUES = 500_000
_SMALLEST, _LARGEST = np.finfo(np.float32).tiny, 1 - np.finfo(np.float32).epsneg


@dataclass(frozen=True)
class Calibration:
    """`scale` and `offset` act on logits. `low` and `high` bound the values of a regression."""

    task: Task
    scale: float = 1.0
    offset: np.ndarray | None = None
    low: np.ndarray | None = None
    high: np.ndarray | None = None

    def on_logits(self, logits: np.ndarray) -> np.ndarray:
        return logits if self.offset is None else logits * np.float32(self.scale) + self.offset.astype(np.float32)

    def apply(self, raw: np.ndarray) -> np.ndarray:
        if self.offset is not None:
            return from_logits(self.on_logits(to_logits(raw, self.task)), self.task)
        return raw if self.low is None and self.high is None else np.clip(raw, self.low, self.high)

    def after(self, first: "Calibration") -> "Calibration":
        """One that does what `first` and then this one do."""
        if first.offset is None or self.offset is None:
            return self
        return Calibration(self.task, self.scale * first.scale, self.scale * first.offset + self.offset)

    def to_plain(self) -> list[float] | None:
        """What acts on logits."""
        return None if self.offset is None else np.round([self.scale, *self.offset], 4).tolist()

    @classmethod
    def from_plain(cls, task: Task, plain: list[float] | None) -> "Calibration":
        return cls(task, plain[0], np.array(plain[1:])) if plain else cls(task)


def to_logits(raw: np.ndarray, task: Task) -> np.ndarray:
    if task == "regression":
        return raw
    bounded = np.clip(raw, _SMALLEST, _LARGEST)
    return np.log(bounded) if task == "classification" else special.logit(bounded)


def from_logits(logits: np.ndarray, task: Task) -> np.ndarray:
    if task == "regression":
        return logits
    return special.softmax(logits, axis=1) if task == "classification" else special.expit(logits)


def average(outputs: list[np.ndarray], task: Task) -> np.ndarray:
    """As a saved model averages its views of an image: in logits."""
    return outputs[0] if len(outputs) == 1 else from_logits(np.mean([to_logits(o, task) for o in outputs], 0), task)


def keeping_sign(targets: np.ndarray) -> Calibration:
    """A target that is never negative in training is never predicted so; likewise for zero, and for the other sign."""
    near_zero = np.minimum(np.abs(targets).min(axis=0), np.median(np.abs(targets), axis=0) / 1000)
    positive, negative, far = (targets >= 0).all(axis=0), (targets <= 0).all(axis=0), np.finfo(np.float32).max
    return Calibration(
        "regression",
        low=np.where(positive, near_zero, -far).astype(np.float32) if positive.any() else None,
        high=np.where(negative, -near_zero, far).astype(np.float32) if negative.any() else None,
    )


def fit_rates(
    labels: np.ndarray,
    raw: np.ndarray,
    base_rates: np.ndarray,
    class_weights: np.ndarray | None = None,
    sample_weights: np.ndarray | None = None,
) -> Calibration:
    """The most probable calibration, given held-out labels: class indices, or for multi-label a matrix."""
    task: Task = "classification" if labels.ndim == 1 else "multilabel"
    rows = np.random.default_rng(0).permutation(len(labels))[: max(1, _FITTED_VALUES // raw.shape[1])]
    weights = np.ones(len(rows)) if sample_weights is None else sample_weights[rows].astype(np.float64)
    truth = labels[rows, None] == np.arange(raw.shape[1]) if task == "classification" else labels[rows]
    base = to_logits(base_rates, task).astype(np.float64)
    trained_base = base if class_weights is None else base + np.log(class_weights)
    evidence = to_logits(raw[rows], task) - trained_base
    priors = np.array([_SCALE_PRIOR, _SCALE_PRIOR, *[_BIAS_PRIOR] * len(base)])
    start = np.array([1.0, 1.0, *np.zeros(len(base))])

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        logits = values[0] * evidence + values[1] * base + values[2:]
        if task == "classification":
            log_rates = special.log_softmax(logits, axis=1)
            losses, rates = -(log_rates * truth), np.exp(log_rates)
        else:
            losses, rates = np.logaddexp(0, logits) - logits * truth, special.expit(logits)
        errors = (rates - truth) * weights[:, None]
        by_class, distance = errors.sum(axis=0), (values - start) / priors
        gradient = np.array([(errors * evidence).sum(), (by_class * base).sum(), *by_class]) + distance / priors
        return float((losses.sum(axis=1) * weights).sum() + (distance**2).sum() / 2), gradient

    bounds = [(_LEAST_SCALE, None), *[(None, None)] * (len(start) - 1)]
    found = optimize.minimize(loss_and_gradient, start, jac=True, bounds=bounds, tol=1e-6, options={"maxiter": 40}).x
    offset = found[1] * base + found[2:] - found[0] * trained_base
    return Calibration(task, float(found[0]), offset - offset.mean() if task == "classification" else offset)
