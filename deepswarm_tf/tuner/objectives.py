"""Objectives whose direction KerasTuner gets wrong, and scores that must not win."""

import math
import re
from typing import Any

import keras_tuner

_MAXIMISED = re.compile(r"(^|_)(f1|f_?beta|r2|r_?squared?|io_?u|cosine_?similarity)(_?score)?(_|$)", re.IGNORECASE)


def with_directions(objective: Any) -> Any:
    if isinstance(objective, list):
        return [with_directions(one) for one in objective]
    if isinstance(objective, str) and _MAXIMISED.search(objective) and not re.search("loss|error", objective):
        return keras_tuner.Objective(objective, "max")
    return objective


def fitness_of(score: float, objective: Any) -> float:
    return float(score if objective.direction == "max" else -score)


def diverged(trial: Any) -> bool:
    """A network whose weights are NaN still has an accuracy, and on imbalanced classes a good one."""
    losses = [
        observation.mean()
        for name in ("loss", "val_loss")
        if trial.metrics.exists(name)
        for observation in trial.metrics.get_history(name)
        if observation.step == trial.best_step
    ]
    return not math.isfinite(trial.score) or any(map(math.isnan, losses))
