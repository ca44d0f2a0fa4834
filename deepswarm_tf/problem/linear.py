"""Linear maps from thousands of features to a few. Each changes only a little if the features do, so none is saved."""

import math
from typing import Any

import numpy as np

_PENALTY, _ITERATIONS = 0.5, 20
_POWER_ITERATIONS = 6


def unit_rows(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the divisor that standardise each feature, and let a row's squares add up to 1 on average."""
    mean, spread = values.mean(axis=0), values.std(axis=0)
    # A feature that hardly varies would otherwise be blown up to the size of the rest.
    return mean, (np.maximum(spread, 0.1 * spread.mean()) + np.float32(1e-6)) * np.float32(math.sqrt(len(mean)))


def ridge_kernel(matrix: Any, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For a dense or sparse matrix with rows of about unit length. A row of weight 0 has no part in the fit.

    Conjugate gradients on the dual problem. scikit-learn's would pass over the matrix again for each target.
    """
    matrix, roots = matrix[weights > 0], np.sqrt(weights[weights > 0, None], dtype=np.float32)
    residual = roots * targets[weights > 0].astype(np.float32)
    dual, direction, size = np.zeros_like(residual), residual.copy(), (residual**2).sum(axis=0)
    for _ in range(_ITERATIONS):
        image = roots * (matrix @ (matrix.T @ (roots * direction))) + _PENALTY * direction
        step = size / ((direction * image).sum(axis=0) + 1e-20)
        dual += step * direction
        residual -= step * image
        size, before = (residual**2).sum(axis=0), size
        direction = residual + size / (before + 1e-20) * direction
    return matrix.T @ (roots * dual)


def principal_axes(centred: np.ndarray, count: int) -> np.ndarray:
    """Roughly, by subspace iteration. In an exact decomposition, rounding could swap two axes or flip one."""
    axes = np.random.default_rng(0).normal(size=(centred.shape[1], count)).astype(np.float32)
    for _ in range(_POWER_ITERATIONS):
        axes, triangle = np.linalg.qr(centred.T @ (centred @ axes))
        axes *= np.where(triangle.diagonal() < 0, -1, 1).astype(np.float32)
    return axes
