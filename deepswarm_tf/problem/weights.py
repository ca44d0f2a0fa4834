"""Class and sample weights."""

from typing import Any

import numpy as np

from deepswarm_tf.errors import DataError, suggest
from deepswarm_tf.problem.labels import LabelCode

IMBALANCED_RATIO = 4
# Under `auto` a smaller class weighs as if it had this many examples, so that one stray label cannot steer training.
FEWEST_COUNTED = 5


def is_imbalanced(code: LabelCode, labels: np.ndarray) -> bool:
    if code.task != "classification":
        return False
    counts = np.sort(np.bincount(labels))[::-1]
    # A lone example beside two or more real classes cannot be validated on, so it does not count.
    smallest = counts[max(1, int((counts > 1).sum()) - 1)] if len(counts) > 1 else 0
    return bool(counts[0] >= IMBALANCED_RATIO * smallest)


def class_weights(setting: str | dict[str, float], code: LabelCode, labels: np.ndarray) -> np.ndarray | None:
    """A weight for each class, from the training labels, or None when all weigh the same."""
    if setting == "none" or (setting == "auto" and not is_imbalanced(code, labels)):
        return None
    if code.task != "classification":
        raise DataError(f"data.class_weight applies to classification, but the task is {code.task}. Remove it.")
    if isinstance(setting, str):
        return 1 / np.maximum(np.bincount(labels, minlength=code.outputs), FEWEST_COUNTED if setting == "auto" else 1)
    names = [str(int(name) if isinstance(name, float) and name.is_integer() else name) for name in code.classes or ()]
    for name in setting:
        if name not in names:
            raise DataError(f"data.class_weight names '{name}', which is not a class. {suggest(name, names)}")
    return np.array([setting.get(name, 1.0) for name in names])


def checked_sample_weights(given: Any) -> np.ndarray | None:
    if given is None:
        return None
    if given.dtype.kind not in "biuf" or not (np.isfinite(given).all() and given.min() >= 0 and given.any()):
        raise DataError("Sample weights should be numbers from 0 up, with no gaps, and not all 0.")
    return given.astype(np.float64).reshape(-1)


def with_mean_one(weights: np.ndarray) -> np.ndarray:
    return (weights / weights.mean(dtype=np.float64) if weights.any() else np.ones(len(weights))).astype(np.float32)
