"""Permutation importance (Breiman 2001): how much the loss grows when a column takes its values from other rows.

A model seems to need any column by which it has memorised a row, so each comes with rows that it has not seen.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from time import monotonic

import numpy as np
from scipy import special

from deepswarm_tf.problem.features import features_of
from deepswarm_tf.problem.problem import Part, Problem
from deepswarm_tf.storage.importance import Importance

# As `predict_rows`: the outputs for a number of inputs, which it asks for by position, a batch at a time.
Predict = Callable[[int, Callable[[np.ndarray], np.ndarray]], np.ndarray]

_MOST_COLUMNS = 1000
_FEWEST_ROWS, _MOST_ROWS = 30, 2000
_GRACE_SECONDS = 2.0  # beyond the time given, to reach the fewest rows
_INPUTS_A_ROUND, _VALUES_A_ROUND = 4096, 1_000_000  # the clock is read between rounds
_TINY = 1e-7


def _columns_of(problem: Problem) -> dict[str, list[int]]:
    """The places of each, with those of its crosses. An array's are named by index. None where there is no choice."""
    if problem.kind != "flat":
        return {}
    columns: dict[str, list[int]]
    if problem.codec.table:
        columns = defaultdict(list)
        for feature in features_of(problem.codec):
            for name in feature.columns or [feature.name]:
                columns[name] += feature.places
    else:
        columns = {str(place): [place] for place in range(problem.shape[0])}
    return columns if 1 < len(columns) <= _MOST_COLUMNS else {}


def permutation_importance(
    problem: Problem, models: Iterable[tuple[Predict, Part]], seconds: float
) -> list[Importance]:
    """As many rows are used as fit in the time."""
    columns, deadline = _columns_of(problem), monotonic() + seconds
    rounds, rows = [], 0
    for losses in _rounds(problem, list(columns.values()), models) if columns else ():
        rounds.append(losses)
        rows += losses.shape[1]
        if rows >= _MOST_ROWS or monotonic() > deadline + (_GRACE_SECONDS if rows < _FEWEST_ROWS else 0):
            break
    if rows < _FEWEST_ROWS:
        return []
    losses = np.hstack(rounds)
    increases = (losses[1:] - losses[0]) / max(losses[0].mean(), _TINY)
    means = increases.mean(axis=1)
    margins = special.stdtrit(rows - 1, 0.975) * increases.std(axis=1, ddof=1) / rows**0.5
    figures = np.column_stack([means, means - margins, means + margins]).round(4).tolist()
    found = (Importance(name, mean, low, high, rows) for name, (mean, low, high) in zip(columns, figures, strict=True))
    return sorted(found, key=lambda each: -each.increase) if np.isfinite(means).all() else []


def _rounds(problem: Problem, places: list[list[int]], models: Iterable[tuple[Predict, Part]]) -> Iterator[np.ndarray]:
    """The losses of a few rows at a time, as (1 + columns, rows): first as they are, then with each column shuffled."""
    rng, width = np.random.default_rng(0), problem.shape[0]
    variants = 1 + len(places)
    owners = np.zeros((variants, width), bool)
    for number, own in enumerate(places, start=1):
        owners[number, own] = True
    step = max(1, min(_INPUTS_A_ROUND, _VALUES_A_ROUND // width) // variants)
    spread = problem.train.labels.std(axis=0, dtype=np.float64) if problem.task == "regression" else None
    for predict, part in models:
        order = rng.permutation(len(part))
        donors = np.roll(order, 1)
        for start in range(0, len(part), step):
            rows = order[start : start + step]
            inputs = _shuffled(part.inputs(rows), part.inputs(donors[start : start + step]), owners)
            outputs = predict(variants * len(rows), inputs).reshape(variants, len(rows), -1)
            yield _losses(part.labels[rows], outputs.astype(np.float64), spread)


def _shuffled(own: np.ndarray, others: np.ndarray, owners: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    def inputs(positions: np.ndarray) -> np.ndarray:
        variants, rows = np.divmod(positions, len(own))
        return np.where(owners[variants], others[rows], own[rows])

    return inputs


def _losses(labels: np.ndarray, outputs: np.ndarray, spread: np.ndarray | None) -> np.ndarray:
    """Log loss; or with the targets' `spread`, the squared error in units of it."""
    if spread is not None:
        return np.square((outputs - labels) / np.where(spread > 0, spread, 1)).mean(axis=2)
    if labels.ndim == 1:
        return -np.log(np.maximum(outputs[:, np.arange(len(labels)), labels], _TINY))
    return -np.log(np.maximum(np.where(labels, outputs, 1 - outputs), _TINY)).mean(axis=2)
