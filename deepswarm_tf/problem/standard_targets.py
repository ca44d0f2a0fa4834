"""Labels as a few standardised numbers, for the features that are made from them."""

from dataclasses import dataclass

import numpy as np

from deepswarm_tf.problem.labels import LabelCode
from deepswarm_tf.problem.splits import Split
from deepswarm_tf.problem.target_means import Means
from deepswarm_tf.problem.weights import checked_sample_weights, with_mean_one
from deepswarm_tf.sources.examples import Examples

MOST_MEANS = 8
_FARTHEST = 4.0  # standard deviations of a target


@dataclass(frozen=True)
class Targets:
    """For each row of the training source."""

    labels: np.ndarray  # coded
    weights: np.ndarray
    outputs: int

    @classmethod
    def of(cls, examples: Examples, code: LabelCode) -> "Targets":
        labels, given = code.encode(examples.labels, "training"), checked_sample_weights(examples.weights)
        return cls(labels, with_mean_one(np.ones(len(labels)) if given is None else given), code.outputs)

    def means(self, split: Split, train: np.ndarray, rows: np.ndarray | slice = slice(None)) -> Means:
        """Over these `rows`, for a model that learns from `train`."""
        assert split.blocks is not None
        trains = np.zeros(len(self.labels), bool)
        trains[train] = True
        return Means(self.standardised(MOST_MEANS, train)[rows], self.weights[rows], trains[rows], split.blocks[rows])

    def width(self, most: int) -> int:
        return min(most, 1 if self.labels.ndim == 1 and self.outputs == 2 else self.outputs)

    def standardised(self, most: int, fitted: np.ndarray) -> np.ndarray:
        """Like the `fitted` rows' mean and spread. More than `most` outputs share that many random sums."""
        width = self.width(most)
        if width < self.outputs and width == most:
            mixing = np.random.default_rng(0).normal(size=(self.outputs, width)).astype(np.float32)
        else:
            mixing = np.eye(self.outputs, dtype=np.float32)[:, -width:]
        if self.labels.ndim == 1:
            return _standardised(mixing[self.labels], fitted)
        values = _standardised(self.labels, fitted)
        is_amount = ((self.labels[fitted] != 0) & (self.labels[fitted] != 1)).any()
        return _standardised((values.clip(-_FARTHEST, _FARTHEST) if is_amount else values) @ mixing, fitted)


def _standardised(values: np.ndarray, fitted: np.ndarray) -> np.ndarray:
    mean, spread = values[fitted].mean(axis=0, dtype=np.float64), values[fitted].std(axis=0, dtype=np.float64)
    return ((values - mean) / np.where(spread > 0, spread, 1)).astype(np.float32)
