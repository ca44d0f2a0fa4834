"""Scores, each with its direction and its 95% interval."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from deepswarm_tf.errors import SettingsError, suggest
from deepswarm_tf.problem.codec import Codec
from deepswarm_tf.problem.labels import LabelCode, choose_classes
from deepswarm_tf.sources.examples import Task

_Z = 1.959964
_RESAMPLES, _RESAMPLED_ROWS, _RESAMPLED_VALUES = 200, 1000, 100_000
_TINY = 1e-7


@dataclass(frozen=True)
class Metric:
    """`function(labels, outputs)` gets class indices (n,), or else (n, outputs), and the model's outputs."""

    name: str
    function: Callable[[np.ndarray, np.ndarray], float]
    maximise: bool
    reads: Literal["labels", "outputs", "anything"] = field(default="anything", kw_only=True, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.maximise, bool) or not callable(self.function):
            raise SettingsError("A metric is Metric(name, function, maximise=True or False).")

    def answers(self, outputs: np.ndarray, decision_weights: list[float] | None) -> np.ndarray:
        """What it is given. The user's own may take the largest probability, so that must be the label's."""
        if self.reads == "labels":
            return choose_classes(outputs, decision_weights)
        if self.reads == "outputs" or decision_weights is None:
            return outputs
        weighted = outputs * np.array(decision_weights, np.float32)
        return weighted / weighted.sum(axis=1, keepdims=True)

    def merit(self, score: float) -> float:
        """A score turned so that higher is better."""
        return score if self.maximise else -score

    def bounded(self, score: float) -> float:
        """Within what a built-in metric can be."""
        if self.reads == "anything":
            return score
        return min(score, 1.0) if self.function is _r2 else float(np.clip(score, 0, 1 if self.maximise else np.inf))

    def score(self, labels: np.ndarray, outputs: np.ndarray) -> float:
        """NaN when an output is not finite, so that a diverged model never gets a score."""
        outputs = np.asarray(outputs)
        return float(self.function(np.asarray(labels), outputs)) if np.isfinite(outputs).all() else float("nan")

    def interval(self, labels: np.ndarray, outputs: np.ndarray) -> tuple[float, float]:
        labels, outputs = np.asarray(labels), np.asarray(outputs)
        score, count = self.score(labels, outputs), len(labels)
        if not np.isfinite(score):
            return score, score
        if self.function is _accuracy and labels.ndim == 1:
            return _wilson(score, count)
        low, high = _bootstrap(lambda rows: float(self.function(labels[rows], outputs[rows])), labels, outputs)
        if self.function in (_accuracy, _balanced_accuracy, _f1, _auc):
            # Resampling sees no doubt in a class without mistakes. Wilson's interval does.
            counts = np.bincount(labels) if labels.ndim == 1 else np.array([count])
            effective = np.count_nonzero(counts) ** 2 / (1 / counts[counts > 0]).sum()
            least, most = _wilson(score, effective)
            if self.function is _balanced_accuracy or score in (0, 1):
                low, high = min(low, least), max(high, most)
            return max(low, 0.0), min(high, 1.0)
        return low, min(high, 1.0) if self.function is _r2 else high

    def is_clearly_better(
        self, labels: np.ndarray, outputs: np.ndarray, others: np.ndarray, margin: float = 0.0
    ) -> bool:
        """Whether the 95% interval of the gain over other outputs, on the same rows, lies above the margin."""
        return self.gain_interval(labels, outputs, others)[0] > margin

    def gain_interval(self, labels: np.ndarray, outputs: np.ndarray, others: np.ndarray) -> tuple[float, float]:
        def gain(rows: np.ndarray | slice) -> float:
            difference = self.function(labels[rows], outputs[rows]) - self.function(labels[rows], others[rows])
            return float(difference if self.maximise else -difference)

        return _bootstrap(gain, labels, outputs)


def _bootstrap(statistic: Callable[[Any], float], labels: np.ndarray, outputs: np.ndarray) -> tuple[float, float]:
    """Percentiles of small resamples of the rows, narrowed to the full size by the square-root law."""
    whole, rng = statistic(slice(None)), np.random.default_rng(0)
    size = min(len(labels), _RESAMPLED_ROWS, max(100, _RESAMPLED_VALUES // outputs[0].size))
    values = []
    for rows in rng.integers(len(labels), size=(_RESAMPLES, size)):
        try:
            values.append(statistic(rows))
        except (ValueError, ZeroDivisionError):  # a user's metric may be undefined without some class
            continue
    finite = [value for value in values if np.isfinite(value)]
    if not finite:
        return float("nan"), float("nan")
    low, middle, high = np.quantile(finite, [0.025, 0.5, 0.975])
    if size == len(labels):
        return min(float(low), whole), max(float(high), whole)
    narrowing = (size / len(labels)) ** 0.5
    return whole - float(middle - low) * narrowing, whole + float(high - middle) * narrowing


def _wilson(share: float, count: float) -> tuple[float, float]:
    centre = (share * count + _Z**2 / 2) / (count + _Z**2)
    half = _Z * (count * share * (1 - share) + _Z**2 / 4) ** 0.5 / (count + _Z**2)
    return float(np.clip(centre - half, 0, share)), float(np.clip(centre + half, share, 1))


def _predicted(labels: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """In the form of the labels, from probabilities or from classes that are already chosen."""
    if labels.ndim == 2:
        return outputs >= 0.5
    return outputs if outputs.ndim == 1 else outputs.argmax(axis=1)


def _accuracy(labels: np.ndarray, outputs: np.ndarray) -> float:
    return float(np.mean(labels == _predicted(labels, outputs)))


def _tallies(labels: np.ndarray, outputs: np.ndarray) -> list[np.ndarray]:
    """For each class: hits, true cases and predicted cases."""
    predicted = _predicted(labels, outputs)
    if labels.ndim == 2:
        return [(labels * predicted).sum(axis=0), labels.sum(axis=0), predicted.sum(axis=0)]
    classes = max(labels.max(), predicted.max()) + 1
    return [np.bincount(cases, minlength=classes) for cases in (labels[labels == predicted], labels, predicted)]


def _balanced_accuracy(labels: np.ndarray, outputs: np.ndarray) -> float:
    hits, true, _ = _tallies(labels, outputs)
    return float(np.mean(hits[true > 0] / true[true > 0]))


def _f1(labels: np.ndarray, outputs: np.ndarray) -> float:
    hits, true, predicted = _tallies(labels, outputs)
    cases = true + predicted
    return float(np.mean(2 * hits[cases > 0] / cases[cases > 0])) if cases.any() else 1.0


def _auc(labels: np.ndarray, outputs: np.ndarray) -> float:
    areas = []
    for column in np.unique(labels) if labels.ndim == 1 else range(labels.shape[1]):
        scores = outputs[:, column]
        positive = labels == column if labels.ndim == 1 else labels[:, column] > 0
        cases, others = np.sort(scores[positive]), np.sort(scores[~positive])
        if len(cases) and len(others):
            beaten = others.searchsorted(cases, "left").sum() + others.searchsorted(cases, "right").sum()
            areas.append(beaten / (2 * len(cases) * len(others)))
    return float(sum(areas) / len(areas)) if areas else 0.5


def cross_entropy(labels: np.ndarray, outputs: np.ndarray) -> float:
    right = outputs[np.arange(len(labels)), labels] if labels.ndim == 1 else np.where(labels, outputs, 1 - outputs)
    return float(-np.log(np.maximum(right, _TINY), dtype=np.float64).mean())


def _errors(labels: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    return outputs.reshape(labels.shape).astype(np.float64) - labels


def _mse(labels: np.ndarray, outputs: np.ndarray) -> float:
    return float(np.mean(_errors(labels, outputs) ** 2))


def _rmse(labels: np.ndarray, outputs: np.ndarray) -> float:
    return _mse(labels, outputs) ** 0.5


def _mae(labels: np.ndarray, outputs: np.ndarray) -> float:
    return float(np.mean(np.abs(_errors(labels, outputs))))


def _rmsle(labels: np.ndarray, outputs: np.ndarray) -> float:
    return _rmse(*(np.log1p(np.maximum(each, 0), dtype=np.float64) for each in (labels, outputs)))


def _r2(labels: np.ndarray, outputs: np.ndarray) -> float:
    error, variance = np.mean(_errors(labels, outputs) ** 2, axis=0), labels.var(axis=0, dtype=np.float64)
    return float(np.mean(np.where(variance > 0, 1 - error / np.where(variance > 0, variance, 1), error == 0)))


_BUILT_IN: dict[Task, tuple[Metric, ...]] = {
    "classification": (
        Metric("accuracy", _accuracy, True, reads="labels"),
        Metric("f1", _f1, True, reads="labels"),
        Metric("auc", _auc, True, reads="outputs"),
        Metric("loss", cross_entropy, False, reads="outputs"),
        Metric("balanced_accuracy", _balanced_accuracy, True, reads="labels"),
    ),
    "multilabel": (
        Metric("accuracy", _accuracy, True, reads="outputs"),
        Metric("f1", _f1, True, reads="outputs"),
        Metric("auc", _auc, True, reads="outputs"),
        Metric("loss", cross_entropy, False, reads="outputs"),
    ),
    "regression": (
        Metric("rmse", _rmse, False, reads="outputs"),
        Metric("mae", _mae, False, reads="outputs"),
        Metric("mse", _mse, False, reads="outputs"),
        Metric("rmsle", _rmsle, False, reads="outputs"),
        Metric("r2", _r2, True, reads="outputs"),
        Metric("loss", _mse, False, reads="outputs"),
    ),
}


def check_metric(name: object) -> None:
    """Refuse what is neither a `Metric` nor the name of one, for any task."""
    if name is None or isinstance(name, Metric):
        return
    if not isinstance(name, str):
        raise SettingsError(
            "Your own metric needs a direction: give Metric(name, function, maximise=True or False), "
            "where function(labels, outputs) returns a number."
        )
    names = [metric.name for metrics in _BUILT_IN.values() for metric in metrics]
    if name.lower() not in names:
        raise SettingsError(f"metrics: there is no metric '{name}'. {suggest(name, names)}")


def choose_metric(wanted: str | Metric | None, task: Task, *, imbalanced: bool = False, outputs: int = 1) -> Metric:
    check_metric(wanted)
    if isinstance(wanted, Metric):
        return wanted
    default = {
        "classification": "balanced_accuracy" if imbalanced else "accuracy",
        "multilabel": "f1",
        "regression": "rmse" if outputs == 1 else "r2",  # several targets seldom share a unit
    }[task]
    fitting = {metric.name: metric for metric in _BUILT_IN[task]}
    if (name := (wanted or default).lower()) not in fitting:
        raise SettingsError(f"metrics: '{wanted}' does not apply to {task}. {suggest(name, fitting)}")
    return fitting[name]


def check_targets(metric: Metric, code: LabelCode, labels: Iterable[np.ndarray]) -> None:
    """`labels` are coded."""
    if metric.function is not _rmsle:
        return
    if (lowest := min(code.in_units(each).min() for each in labels)) < 0:
        raise SettingsError(f"metrics: rmsle needs targets from 0 up, but one is {lowest:g}. Use rmse or mae.")
    if code.offset:
        raise SettingsError("metrics: the targets differ by too small a share of their size for rmsle. Use rmse.")


def built_in_metric(name: str, codec: Codec) -> Metric:
    """The metric of a saved run. A user's own function is not saved, so the task's default stands in for it."""
    task = codec.labels.task
    known = any(metric.name == name for metric in _BUILT_IN[task])
    return choose_metric(name if known else None, task, outputs=codec.labels.outputs)
