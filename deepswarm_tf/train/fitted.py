"""Fitted trials: a linear head on frozen branches, solved for in closed form.

Where rows can be left out in any order, the head is fitted to them all, and each row's held-out output is that of the
fit without its unit. Otherwise, as in time order, it is fitted to each fold's training rows.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from threadpoolctl import ThreadpoolController

from deepswarm_tf.model.network import Scaling
from deepswarm_tf.problem.problem import Part, Problem
from deepswarm_tf.space.architecture import Architecture, fitted_on
from deepswarm_tf.storage.weights import Weights
from deepswarm_tf.train.features import FeatureCache, Readout
from deepswarm_tf.train.ridge import OnFeatures, OnGram, Ridge

_MOST_ROWS_FOR_ONE_THREAD = 1500
_LIMITING = threading.RLock()  # the limit is the whole process's
_MOST_LOGIT_SCALE = 10
_LARGEST_UNIT = 1000  # leaving out a larger one costs more than fitting again
_ROWS_PER_FEATURE = 1.5  # up to here, the Gram matrix is the cheaper way


@contextmanager
def few_threads(rows: int) -> Iterator[None]:
    """On small matrices, threads spend longer waiting for each other than working: on a busy machine, 50 times."""
    with _LIMITING, _thread_pools().limit(limits=1 if rows <= _MOST_ROWS_FOR_ONE_THREAD else None, user_api="blas"):
        yield


_thread_pools = cache(ThreadpoolController)


@dataclass(frozen=True)
class Fit:
    logits: np.ndarray  # or values, for the held-out rows
    # The same for every row that has them, which may be many more: the outputs, the labels and the weights.
    every_row: tuple[np.ndarray, np.ndarray, np.ndarray]


class Fitter:
    def __init__(
        self,
        problem: Problem,
        scaling: Scaling,
        rows: int | None = None,
        validation_rows: int | None = None,
        is_survey: bool = False,
        folder: Path | None = None,
    ) -> None:
        """Of larger training data, a sample of `rows` is used. A survey sees only that, and leaves each out in turn."""
        self._problem, self._scaling = problem, scaling
        validation = None if is_survey else problem.validation_sample(validation_rows)
        train = problem.train.sample(rows) if rows and (validation or is_survey) else problem.train
        parts = [train, validation] if validation else [train]
        self.held_out = [train] if is_survey else problem.held_out(validation_rows)
        self.features = FeatureCache(parts, scaling, folder)
        self._labels = np.concatenate([part.labels for part in parts])
        self._weights = np.concatenate([np.ones(len(part)) if part.weights is None else part.weights for part in parts])
        every, self._beyond = np.arange(len(self._labels)), np.zeros((len(self._labels), 1), np.float32)
        if trend := scaling.trend:
            self._beyond = np.concatenate([trend.beyond(chunk) for part in parts for chunk in part.rows.chunks()])
        self._targets_on = cache(self._targets)
        self._folds = [(every[: len(train)], every[len(train) :])] if validation else list(problem.split.folds)
        self._held = every if is_survey else np.concatenate([held for _, held in self._folds])
        self._units = _units_of(parts)
        if is_survey and self._units is None:
            self._units = every
        # A training row's label is in the cross-fitted features of the others, so leaving out that row is not enough.
        self._is_cross_fitted = problem.split.blocks is not None
        self._by_fold = [
            Fitter(replace(problem, train=own, validation=held, folds=()), scaling, rows)
            for own, held in problem.folds * self._is_cross_fitted
        ]

    def fit(self, architecture: Architecture) -> Fit:
        if self._by_fold:
            logits = np.concatenate([each.fit(architecture).logits for each in self._by_fold])
            return Fit(logits, (logits, self._labels[self._held], self._weights[self._held]))
        readouts, rows = self._readouts(architecture), self._held
        if self._units is not None:
            outputs = self._solved(architecture, readouts, slice(None)).left_out(self._units)
            rows = rows if self._is_cross_fitted else np.arange(len(self._units))
        else:
            values, outputs = _side_by_side(readouts), np.zeros((len(self._labels), self._problem.outputs))
            for train, held in self._folds:
                head = self._solved(architecture, readouts, train).head(values[train])
                outputs[held] = values[held] @ head[:-1] + head[-1]
        logs = self._scaling.log_scale_of(architecture)
        outputs = logs.undone(outputs) if logs else outputs * self._scaling.target_spread + self._scaling.target_mean
        outputs = (outputs + self._beyond).astype(np.float32)
        return Fit(outputs[self._held], (outputs[rows], self._labels[rows], self._weights[rows]))

    def merged(self, weighted: Sequence[tuple[Architecture, float]]) -> tuple[Architecture, Weights]:
        """The weighted mean of fitted networks as one, in which what they share is computed once."""
        total, bias = sum(weight for _, weight in weighted), np.zeros(self._problem.outputs)
        sources, kernels = dict[str, Architecture](), dict[str, dict[str, np.ndarray]]()
        for architecture, weight in weighted:
            readouts = self._readouts(architecture)
            head, start = weight / total * self._head(architecture, readouts), 0
            for branch, name, readout, share in readouts:
                kernel = head[start : start + len(readout.mean)] * share**0.5 / readout.spread[:, None]
                sources[branch.source], read = branch, kernels.setdefault(branch.source, {})
                read[name], start = read.get(name, 0) + kernel, start + len(kernel)
                bias -= readout.mean @ kernel
            bias += head[-1]
        branches = [sources[source].reading(read) for source, read in kernels.items()]
        kernel = np.vstack(
            [
                kernels[branch.source].get(name, np.zeros((size, len(bias))))
                for branch in branches
                for name, size in branch.readouts.items()
            ]
        )
        whole = fitted_on(branches, len(bias))
        damping = self._scaling.damping(whole)
        return whole, [*[[]] * (len(whole.layers) - 1), [kernel / damping, bias / damping]]

    def _head(self, architecture: Architecture, readouts: "Readouts") -> np.ndarray:
        values = _side_by_side(readouts)
        if self._units is not None:
            return self._solved(architecture, readouts, slice(None)).head(values)
        bagged = (self._folds[fold][0] for fold in self._problem.bagged_folds)
        return np.mean([self._solved(architecture, readouts, rows).head(values[rows]) for rows in bagged], axis=0)

    def _readouts(self, architecture: Architecture) -> "Readouts":
        """Branches have equal shares in the fit, and so have the readouts of each."""
        branches = architecture.branches
        return [
            (branch, name, readout, 1 / (len(branches) * len(branch.readouts)))
            for branch in branches
            for name, readout in self.features.readouts(branch, architecture.is_mirrored).items()
        ]

    def _solved(self, architecture: Architecture, readouts: "Readouts", rows: np.ndarray | slice) -> Ridge:
        targets = self._targets_on(architecture.has_log_target)
        given = targets[rows], self._weights[rows], dict(architecture.layers[-2].attributes).get("penalty", 1.0)
        if len(targets) > _ROWS_PER_FEATURE * sum(len(readout.mean) for _, _, readout, _ in readouts):
            return OnFeatures(_side_by_side(readouts)[rows], *given)
        gram = np.zeros((len(targets),) * 2, np.float32)
        for _, _, readout, share in readouts:
            gram += self.features.gram(readout) * np.float32(share)
        return OnGram(gram[rows][:, rows], *given)

    def _targets(self, is_log: bool) -> np.ndarray:
        """For classes, scaled so that the fit is about as large as logits are near the base rate."""
        task, classes, labels = self._problem.task, self._problem.outputs, self._labels
        if is_log and (logs := self._scaling.log_scale):
            return logs.of(labels - self._beyond)
        if task == "regression":
            return (labels - self._beyond - self._scaling.target_mean) / self._scaling.target_spread
        if task == "multilabel":
            return 4 * labels - 2
        return (labels[:, None] == np.arange(classes)) * np.float32(min(classes, _MOST_LOGIT_SCALE))


Readouts = list[tuple[Architecture, str, Readout, float]]  # a branch, the readout's name, the readout, and its share


def _side_by_side(readouts: Readouts) -> np.ndarray:
    return np.hstack([readout.values * np.float32(share**0.5) for _, _, readout, share in readouts])


def _units_of(parts: Sequence[Part]) -> np.ndarray | None:
    known = [part.units for part in parts if part.units is not None]
    units = np.concatenate(known) if len(known) == len(parts) else None
    return None if units is None or np.bincount(units).max() > _LARGEST_UNIT else units
