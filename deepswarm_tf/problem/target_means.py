"""The mean target of each level, shrunk towards 0, and the logarithm of its count."""

from dataclasses import dataclass

import numpy as np

_SMOOTHING = 4.0  # rows at the overall mean that are added to each level
_COMMON_ROWS, _MOST_IN_A_BLOCK = 200, 1 / 3


def totals(levels: np.ndarray, count: int, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each level, the weighted sum of each target, and then the sum of the weights."""
    return np.column_stack([np.bincount(levels, each, count) for each in (*(targets.T * weights), weights)])


def statistics(sums: np.ndarray, counted: float | np.ndarray = 1.0, smoothing: float = _SMOOTHING) -> np.ndarray:
    """From `totals`. The count is that of the share of the rows that is `counted`."""
    sizes = np.maximum(sums[:, -1:], 0)
    return np.hstack([sums[:, :-1] / (sizes + smoothing), np.log1p(sizes * counted)])


def commonest(counts: np.ndarray, most: int) -> np.ndarray:
    """The levels that a model may list, the commonest first. A lone row's mean would give away its label."""
    return (-counts).argsort(kind="stable")[: min(most, int((counts > 1).sum()))]


def out_of_block(
    levels: np.ndarray, count: int, targets: np.ndarray, weights: np.ndarray, blocks: list[np.ndarray]
) -> np.ndarray:
    """For each row, the `totals` of its level in the other blocks. `blocks` hold every row once."""
    whole, found = totals(levels, count, targets, weights), np.empty((len(levels), targets.shape[1] + 1))
    for rows in blocks:
        found[rows] = (whole - totals(levels[rows], count, targets[rows], weights[rows]))[levels[rows]]
    return found


def rows_by_block(blocks: np.ndarray) -> list[np.ndarray]:
    return [np.flatnonzero(blocks == block) for block in np.unique(blocks)]


@dataclass(frozen=True)
class Means:
    """Statistics that look alike to a network, whether a row trains, is held out or is new.

    Counts are scaled to the rows that a training row's come from. A common level has the same statistics everywhere:
    one label hardly moves them, and their small differences from block to block would give each block away.
    """

    targets: np.ndarray
    weights: np.ndarray  # 0 for a row whose label no model may learn from
    trains: np.ndarray  # a mask
    blocks: np.ndarray

    def of_levels(self, levels: np.ndarray, count: int) -> np.ndarray:
        """For new rows."""
        is_common, own = self._common(levels, count)[:, None], self.weights * self.trains
        sums = [totals(levels, count, self.targets, weights) for weights in (own, self.weights)]
        counted = self._outside_a_block * np.where(is_common, 1, own.sum() / self.weights.sum())
        return statistics(np.where(is_common, *sums), counted)

    def of_rows(self, levels: np.ndarray, count: int) -> np.ndarray:
        """From the training rows alone. A level of `count` is one that is not listed."""
        own, blocks = self.weights * self.trains * (levels < count), np.where(self.trains, self.blocks, -1)
        sums = out_of_block(levels, count + 1, self.targets, own, rows_by_block(blocks))
        is_common = self._common(levels, count + 1)[levels]
        sums[is_common] = totals(levels, count + 1, self.targets, own)[levels[is_common]]
        # A new row would not find a level that only one training row has, so a held-out row must not either.
        sums[~self.trains & (np.bincount(levels, self.trains)[levels] < 2)] = 0
        return statistics(sums, np.where(is_common | ~self.trains, self._outside_a_block, 1)[:, None])

    @property
    def _outside_a_block(self) -> float:
        shares = np.bincount(self.blocks[self.trains]) / self.trains.sum()
        return 1 - float(shares @ shares)

    def _common(self, levels: np.ndarray, count: int) -> np.ndarray:
        width = int(self.blocks.max()) + 1
        cells = (levels.astype(np.int64) * width + self.blocks)[self.trains]
        by_block = np.bincount(cells, minlength=count * width).reshape(count, width)
        sizes = by_block.sum(axis=1)
        return (sizes >= _COMMON_ROWS) & (by_block.max(axis=1) <= _MOST_IN_A_BLOCK * sizes)
