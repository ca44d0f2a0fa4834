"""Finds the crosses whose target means clearly add to what single columns, and the other crosses, say.

A linear model on cross-fitted means chooses among all pairs of columns, and then among those and the best of them
with a third column.
"""

import base64
from functools import cache
from itertools import combinations

import numpy as np
import pandas as pd

from deepswarm_tf.problem.columns import Column, TableCode
from deepswarm_tf.problem.crosses import Cross, Side, cross_keys
from deepswarm_tf.problem.encoding import CrossKeys
from deepswarm_tf.problem.packing import pack
from deepswarm_tf.problem.splits import Split
from deepswarm_tf.problem.standard_targets import MOST_MEANS, Targets
from deepswarm_tf.problem.target_means import Means, commonest, out_of_block, rows_by_block, statistics
from deepswarm_tf.sources.cells import Table

_FEWEST_ROWS, _MOST_TESTED_ROWS = 2000, 30_000
_MOST_COLUMNS, _MOST_CROSSED_COLUMNS, _MOST_EXTENDED = 200, 14, 8
_BINS = (0, 4, 16, 48)  # a third column has one of the first two
_FEW_VALUES = 32  # a number with no more is never binned
_MOST_FEATURES, _MOST_VALUES, _MOST_KEYS = 48, 12_000_000, 50_000  # values are features times rows
_CLEAR, _LIKELY = 4.0, 1.5  # standard errors: for the first cross, and for more where the table has shown one

Sides = tuple[Side, ...]


def find_crosses(code: TableCode, table: Table, targets: Targets, split: Split) -> tuple[Cross, ...]:
    """None under cross-validation, where the choice would have seen the held-out labels."""
    columns = [each for each in code.columns if not (each.text or each.file)]
    most = min(_MOST_FEATURES, _MOST_VALUES // len(table)) // (1 + targets.width(MOST_MEANS))
    if len(split.train) < _FEWEST_ROWS or split.folds or not (most and 1 < len(columns) <= _MOST_COLUMNS):
        return ()
    assert split.blocks is not None
    rows, known = split.train[:: 1 + len(split.train) // _MOST_TESTED_ROWS], split.known
    target, blocks = targets.standardised(1, rows)[rows], rows_by_block(split.blocks[rows])
    chosen = _chosen(columns, CrossKeys(code, table, rows), target, blocks, most)
    keys, means = CrossKeys(code, table, known), targets.means(split, split.train, known)
    return tuple(_fitted(sides, keys, means) for sides in chosen)


def _chosen(
    columns: list[Column], keys: CrossKeys, target: np.ndarray, blocks: list[np.ndarray], most: int
) -> list[Sides]:
    @cache
    def means(sides: Sides) -> np.ndarray:
        levels, distinct = pd.factorize(cross_keys(*map(keys.of, sides)))
        return statistics(out_of_block(levels, len(distinct), target, np.ones(len(target)), blocks))[:, 0].astype(
            np.float32
        )

    def best_of(offers: list[Sides]) -> list[Sides]:
        every = list(dict.fromkeys([*alone, *offers]))
        return [every[at] for at in _forward_selection(list(map(means, every)), target[:, 0], len(alone), most)]

    sides = {each.name: _sides(each, keys) for each in columns}
    alone: list[Sides] = list(dict.fromkeys((side,) for own in sides.values() for side in own))
    gains = {name: max(means((side,)) @ target[:, 0] for side in own) for name, own in sides.items()}
    crossed = sorted(sorted(sides, key=gains.__getitem__)[-_MOST_CROSSED_COLUMNS:])
    pairs = best_of([pair for a, b in combinations(crossed, 2) for pair in zip(sides[a], sides[b], strict=True)])
    thirds = [side for name in crossed for side in sides[name][:2]]
    triples = [(*pair, side) for pair in pairs[:_MOST_EXTENDED] for side in thirds if side[0] not in dict(pair)]
    return best_of([*pairs, *(tuple(sorted(each)) for each in triples)])


def _sides(column: Column, keys: CrossKeys) -> list[Side]:
    """One for each of `_BINS`."""
    is_discrete = column.kind == "category" or len(pd.unique(keys.of((column.name, 0)))) <= _FEW_VALUES
    return [(column.name, 0 if is_discrete else bins) for bins in _BINS]


def _forward_selection(features: list[np.ndarray], target: np.ndarray, given: int, most: int) -> list[int]:
    """Of the features after the first `given`, those that a linear model clearly gains from, the clearest first."""
    every = np.array([*features, target])
    every -= every.mean(axis=1, keepdims=True)
    products = (every @ every.T).astype(np.float64)
    least, chosen = 1e-3 * products.diagonal() + 1e-6, list[int]()

    def regress_out(at: int) -> None:
        if products[at, at] > least[at]:
            products[:] -= np.outer(products[at], products[at] / products[at, at])

    for at in range(given):
        regress_out(at)
    while len(chosen) < most:
        sizes, noise = products.diagonal(), max(products[-1, -1], least[-1]) / len(target)
        clearness = np.where(sizes > least, products[-1] / np.sqrt(np.maximum(sizes, least) * noise), 0)[:-1]
        if clearness.max() < (_LIKELY if chosen else _CLEAR):
            break
        chosen.append(int(clearness.argmax()))
        regress_out(chosen[-1])
    return chosen


def _fitted(sides: Sides, keys: CrossKeys, means: Means) -> Cross:
    levels, distinct = pd.factorize(cross_keys(*map(keys.of, sides)), sort=True)
    counts = np.bincount(levels)
    kept = np.sort(commonest(counts, _MOST_KEYS))
    found = means.of_levels(levels, len(counts))[kept]
    return Cross(sides, base64.b64encode(distinct[kept].tobytes()).decode(), pack(found), means.targets.shape[1])
