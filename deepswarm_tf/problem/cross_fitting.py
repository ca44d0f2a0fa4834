"""Features that are made from labels: the target mean of each level, and the scores of free text and of files.

The codec's are fitted to all rows of the training source, for new rows. Those rows themselves must not see their own
labels, so theirs are fitted again: a held-out row's to the training rows, and a training row's to the training rows
of other blocks. Blocks keep copies, groups and periods whole, as the split does.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from deepswarm_tf.problem.columns import Column, Lookup, TableCode, digest, level_of
from deepswarm_tf.problem.encoding import CrossKeys, values_of
from deepswarm_tf.problem.fit_files import MOST_FILE_SCORES, FileFit, plan_files
from deepswarm_tf.problem.fit_text import MOST_SCORES, TextFit, plan_text
from deepswarm_tf.problem.packing import pack
from deepswarm_tf.problem.splits import Split
from deepswarm_tf.problem.standard_targets import MOST_MEANS, Targets
from deepswarm_tf.problem.target_means import Means, commonest, out_of_block, rows_by_block, statistics, totals
from deepswarm_tf.sources.cells import Table

_MOST_LEVELS, _MOST_RANKED, _FEWEST_ROWS_TO_RANK = 200_000, 2000, 8
_TEXT_BLOCKS = 5
_SMOOTH_BINS, _VALUES_PER_BIN, _FEWEST_CODES = 32, 6, 16
_CLEAR = 5.0  # standard errors
_MOST_TESTED_ROWS = 100_000


def with_label_features(
    code: TableCode, table: Table, texts: frozenset[str], targets: Targets, split: Split
) -> TableCode:
    """Text and files get their scores. Categories with too many levels for a feature each get a lookup, and so do
    numbers that behave as codes."""
    known = split.known
    means, tested = targets.means(split, split.train, known), split.train[:: 1 + len(split.train) // _MOST_TESTED_ROWS]
    tested_targets = targets.standardised(MOST_MEANS, tested)[tested]

    def fitted(column: Column) -> Column:
        if column.kind == "date":
            return column
        values = table.values(column.name, column.kind)
        if column.file:
            different = len(pd.unique(values[split.train]))
            return replace(column, file=plan_files(column.file, different, targets.width(MOST_FILE_SCORES)))
        if column.name in texts:
            fit = TextFit(plan_text(values[known], targets.width(MOST_SCORES)), values, known, split.train)
            scores = targets.standardised(MOST_SCORES, fit.rows)[fit.rows]
            return replace(column, text=fit.code(scores, targets.weights[fit.rows]))
        if column.kind == "category":
            is_wanted = len(column.levels) + _FEWEST_CODES < len(pd.unique(values[known])) < len(known)
        else:
            is_wanted = _behaves_as_code(values[tested], tested_targets, split, tested)
        if not is_wanted:
            return column
        return replace(column, lookup=_lookup(values[known], means))

    return replace(code, columns=tuple(map(fitted, code.columns)))


def _behaves_as_code(values: np.ndarray, targets: np.ndarray, split: Split, rows: np.ndarray) -> bool:
    """Whether rows of equal value, in different blocks, clearly share more than rows of similar value do."""
    assert split.blocks is not None
    distinct, levels, counts = np.unique(values, return_inverse=True, return_counts=True)
    if not _FEWEST_CODES < len(distinct) <= len(values) / 2:
        return False
    count, ones = min(_SMOOTH_BINS, len(distinct) // _VALUES_PER_BIN), np.ones(len(values))
    bins, ranks = levels * count // len(distinct), levels[:, None].astype(np.float64)

    def by_bin(each: np.ndarray) -> np.ndarray:
        return statistics(totals(bins, count, each, ones), smoothing=0)[bins, :-1]

    # What is left after a straight line through each bin.
    rest, ranks = targets - by_bin(targets), ranks - by_bin(ranks)
    rest -= ranks * by_bin(rest * ranks) / by_bin(ranks**2)
    products = (
        rest * statistics(out_of_block(levels, len(counts), rest, ones, rows_by_block(split.blocks[rows])))[:, :-1]
    )
    # Each pair of rows is counted from both sides, which doubles the variance.
    return bool((products.sum(axis=0) > _CLEAR * np.sqrt(2 * (products**2).sum(axis=0))).any())


def _lookup(values: np.ndarray, means: Means) -> Lookup:
    levels, distinct = pd.factorize(values, sort=True, use_na_sentinel=False)
    counts = np.bincount(levels)
    kept = commonest(counts, _MOST_LEVELS)
    return Lookup(
        "".join(digest(level_of(value)) for value in distinct[kept].tolist()),
        pack(means.of_levels(levels, len(counts))[kept]),
        means=means.targets.shape[1],
        ranked=min(_MOST_RANKED, int((counts >= _FEWEST_ROWS_TO_RANK).sum())),
    )


class CrossFitter:
    """For a codec that has such features, and the table that it was fitted to."""

    def __init__(
        self, code: TableCode, table: Table, targets: Targets, split: Split, files: Mapping[str, FileFit]
    ) -> None:
        self._targets, self._split, known = targets, split, split.known
        self._lookups, self._texts, self._files = [], [], []
        for column, places in zip(code.columns, code.places, strict=True):
            values = values_of(code, column, table)
            if column.lookup:
                start = places.stop - column.lookup.width
                levels = column.lookup_positions(values)
                self._lookups.append((slice(start, start + column.lookup.means + 1), levels, len(column.lookup)))
            elif column.text:
                fit = TextFit(column.text, values, known, split.train)
                self._texts.append((slice(places.start, places.stop - 1), values, fit))
            elif column.name in files:
                self._files.append((slice(places.start + 1, places.stop), files[column.name]))
        keys = CrossKeys(code, table)
        for cross, places in zip(code.crosses, code.cross_places, strict=True):
            levels = keys.positions(cross).astype(np.int32)
            self._lookups.append((slice(places.start, places.stop), levels, len(cross.known)))

    def refit(self, features: np.ndarray, train: np.ndarray) -> np.ndarray:
        """Overwrites the codec's `features` with ones that know the labels of `train` only, and no row its own."""
        means = self._targets.means(self._split, train)
        trains, weights = means.trains, self._targets.weights * means.trains
        for places, levels, count in self._lookups:
            features[:, places] = means.of_rows(levels, count)
        for places, files in self._files:
            targets = self._targets.standardised(MOST_FILE_SCORES, train)
            for rows in rows_by_block(np.where(trains, means.blocks, -1)):
                others = weights.copy()
                others[rows] = 0
                features[rows, places] = files.features(targets, others, rows)
        for places, texts, fit in self._texts:
            own, wanted = weights[fit.rows], trains[fit.rows]
            targets = self._targets.standardised(MOST_SCORES, fit.rows[wanted])[fit.rows]
            if not wanted.all():
                unfitted = np.setdiff1d(np.arange(len(features)), fit.rows[wanted])
                features[unfitted, places] = fit.code(targets, own).encode(texts[unfitted].tolist())[:, :-1]
            merged = means.blocks[fit.rows] * _TEXT_BLOCKS // (means.blocks.max() + 1)
            for block in (merged == each for each in np.unique(merged)):
                features[fit.rows[block & wanted], places] = fit.scores(targets, own * ~block, block & wanted)
        return features
