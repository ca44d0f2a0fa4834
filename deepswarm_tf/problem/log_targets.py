"""A regression's targets on a logarithmic scale, which suits amounts that grow by factors."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from deepswarm_tf.problem.problem import Problem

TargetScale = Literal["plain", "log"]
_SKEWED = 1.0
_HEADROOM = 1.0  # above the largest target's logarithm, so that no input can make an output overflow


def target_scales(problem: Problem) -> tuple[TargetScale, ...]:
    """Those that are worth trying, the likelier first."""
    labels = problem.train.labels
    if problem.task != "regression" or labels.min() < 0 or problem.codec.labels.offset:
        return ("plain",)
    if problem.metric.name == "rmsle":
        return ("log",)
    centred = labels - labels.mean(axis=0, dtype=np.float64)
    if ((centred**3).mean(axis=0) <= _SKEWED * centred.std(axis=0) ** 3).any():
        return ("plain",)
    return ("log", "plain")


@dataclass(frozen=True)
class LogScale:
    """A network's last layer gives `log(1 + target / unit)`, less its mean and over its spread."""

    unit: np.ndarray
    mean: np.ndarray
    spread: np.ndarray
    highest: np.ndarray
    wants_means: bool  # as a squared error in the targets' units does; the others want typical values

    @classmethod
    def learn(cls, problem: Problem) -> "LogScale | None":
        if "log" not in target_scales(problem):
            return None
        labels, metric = problem.train.labels.astype(np.float64), problem.metric.name
        unit = np.array([1.0 if metric == "rmsle" else np.quantile(each[each > 0], 0.05) for each in labels.T])
        logs = np.log1p(labels / unit)
        spread = np.where(np.ptp(logs, axis=0) > 0, logs.std(axis=0), 1)
        return cls(unit, logs.mean(axis=0), spread, logs.max(axis=0) + _HEADROOM, metric not in ("rmsle", "mae"))

    def of(self, values: np.ndarray) -> np.ndarray:
        return (np.log1p(np.maximum(values, 0) / self.unit) - self.mean) / self.spread

    def undone(self, outputs: np.ndarray) -> np.ndarray:
        return self.unit * np.expm1(np.minimum(outputs * self.spread + self.mean, self.highest))
