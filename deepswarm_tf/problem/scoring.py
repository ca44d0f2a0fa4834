"""Judges raw outputs as the user will meet them: calibrated, turned into labels, and beside the constant guess."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from deepswarm_tf.problem.calibration import Calibration, fit_rates, keeping_sign
from deepswarm_tf.problem.problem import Part, Problem
from deepswarm_tf.problem.weights import FEWEST_COUNTED, is_imbalanced

# Powers of the inverse base rates, from "the likeliest class" to "the most surprising one".
_TRIED_POWERS = (0.0, 0.25, 0.5, 0.75, 1.0)
_CLEAR_GAIN = 1e-3  # of the score; for less, the plainer rule stays


@dataclass(frozen=True)
class Judgement:
    calibration: Calibration
    decision_weights: list[float] | None  # the label is the class with the largest probability times weight
    outputs: np.ndarray  # calibrated
    score: float


class Scorer:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._metric = problem, problem.metric

    def judge(self, held_out: list[Part], raw: np.ndarray, is_calibrated: bool = False) -> Judgement:
        """Fits the calibration and the rule for labels to outputs for these parts, in their order.

        A blend of calibrated members `is_calibrated`: the class weights are undone already.
        """
        problem, labels = self._problem, np.concatenate([part.labels for part in held_out])
        if problem.task == "regression":
            calibration = self._bounds
        else:
            weights = np.concatenate([self._sample_weights(part) for part in held_out])
            class_weights = None if is_calibrated else problem.class_weights
            calibration = fit_rates(labels, raw, self._base_rates, class_weights, weights)
        outputs = calibration.apply(raw)
        best, *others = (
            Judgement(calibration, rule, outputs, self.score(labels, outputs, rule)) for rule in self._rules
        )
        for other in others:
            if self._metric.merit(other.score - best.score) > _CLEAR_GAIN * abs(best.score):
                best = other
        return best

    def score(self, labels: np.ndarray, outputs: np.ndarray, decision_weights: list[float] | None) -> float:
        return self._metric.score(labels, self._metric.answers(outputs, decision_weights))

    def baseline_score(self, labels: np.ndarray) -> float:
        return self._metric.score(labels, self._constant_answers(len(labels)))

    @property
    def baseline_loss(self) -> float:
        """The cross-entropy of the classes' base rates."""
        return float(-self._base_rates @ np.log(self._base_rates))

    def scores(
        self, role: str, labels: np.ndarray, answers: np.ndarray, flattery: float = 0.0, widening: float = 1.0
    ) -> dict[str, Any]:
        """For the record: the score with its interval, the constant guess's, and whether the model clearly beats it.

        `flattery` is how much better than the truth the answers are thought to score, and `widening` is how many
        times less sure that is than the number of rows suggests.
        """
        metric, score = self._metric, self._metric.score(labels, answers)
        worse, better = (abs(end - score) for end in sorted(metric.interval(labels, answers), key=metric.merit))
        ends = score - metric.merit(flattery + widening * worse), score + metric.merit(widening * better)
        margin = flattery + (widening - 1) * worse
        return {
            f"{role}_score": metric.bounded(score - metric.merit(flattery)),
            f"{role}_interval": sorted(map(metric.bounded, ends)),
            "baseline_score" if role == "validation" else f"{role}_baseline_score": self.baseline_score(labels),
            "beats_baseline": metric.is_clearly_better(labels, answers, self._constant_answers(len(labels)), margin),
        }

    def _constant_answers(self, count: int) -> np.ndarray:
        return np.broadcast_to(self._constant_answer, (count, *self._constant_answer.shape[1:]))

    @cached_property
    def _constant_answer(self) -> np.ndarray:
        """The best that can be said without the inputs: the base rates, or the mean or median target."""
        if self._problem.task != "regression":
            return self._metric.answers(self._base_rates[None], None)
        labels = self._problem.train.labels.astype(np.float64)
        if self._metric.name == "rmsle":
            return np.expm1(np.log1p(np.maximum(labels, 0)).mean(axis=0, keepdims=True))
        middle: Any = np.median if self._metric.name == "mae" else np.mean
        return middle(labels, axis=0, keepdims=True)

    @cached_property
    def _bounds(self) -> Calibration:
        return keeping_sign(self._problem.train.labels)

    @cached_property
    def _base_rates(self) -> np.ndarray:
        """With half an example added to each class, so that none is impossible."""
        problem, train = self._problem, self._problem.train
        weights = self._sample_weights(train)
        if problem.task == "multilabel":
            return (weights @ train.labels + 0.5) / (len(train) + 1)
        counts = np.bincount(train.labels, weights, problem.outputs) + 0.5
        return counts / counts.sum()

    def _sample_weights(self, part: Part) -> np.ndarray:
        """The user's own, which say how much of the population a row stands for. Class weights say no such thing."""
        weights = np.ones(len(part)) if part.weights is None else part.weights.astype(np.float64)
        if self._problem.class_weights is not None:
            weights /= self._problem.class_weights[part.labels]
        return weights / weights.mean()

    @cached_property
    def _rules(self) -> list[list[float] | None]:
        """The decision weights that could suit the metric, the plainest first."""
        problem, metric = self._problem, self._metric
        if problem.task != "classification":
            return [None]
        if problem.costs is not None:
            return [None, _rule(problem.costs)] if metric.reads == "anything" else [_rule(problem.costs)]
        rarity = 1 / np.maximum(self._base_rates, FEWEST_COUNTED / len(problem.train))
        if metric.reads == "labels" and metric.name == "balanced_accuracy":
            return [_rule(rarity)]
        is_open = metric.reads == "anything" or metric.name == "f1"
        powers = _TRIED_POWERS if is_open and is_imbalanced(problem.codec.labels, problem.train.labels) else (0.0,)
        return [_rule(rarity**power) for power in powers]


def _rule(weights: np.ndarray) -> list[float] | None:
    relative = [float(f"{weight:.5g}") for weight in weights / weights.min()]
    return relative if max(relative) > 1 else None
