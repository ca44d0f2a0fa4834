"""Fits the scores of a column of free text, by ridge regression on its hashed n-grams."""

import math
from dataclasses import replace

import numpy as np
from scipy import sparse

from deepswarm_tf.problem.linear import ridge_kernel
from deepswarm_tf.problem.packing import pack
from deepswarm_tf.problem.text import LONGEST_TEXT, TextCode, tf_idf

MOST_SCORES = 32
_MOST_NGRAMS = 16_000_000  # in the rows that are fitted, for one score: about five seconds and 300 MB
_SCORES_PER_PASS = 4  # so many more scores take as long again
_NGRAMS_PER_CHARACTER = {True: 4.0, False: 0.4}  # with and without runs of characters
_MOST_WEIGHTS, _BITS = 2**21, (10, 18)


def plan_text(texts: np.ndarray, scores: int) -> TextCode:
    """Without weights. On large tables, more rows of words alone are worth more than fewer with their characters."""
    size = _characters(texts)
    characters = size * _NGRAMS_PER_CHARACTER[True] <= _affordable(scores)
    buckets = min(size * _NGRAMS_PER_CHARACTER[characters], _MOST_WEIGHTS / (1 + scores))
    return TextCode(int(np.clip(math.log2(buckets + 1), *_BITS)), characters, scores)


def _characters(texts: np.ndarray) -> int:
    return sum(min(len(text), LONGEST_TEXT) for text in texts.tolist())


def _affordable(scores: int) -> float:
    return _MOST_NGRAMS / (1 + (scores - 1) / _SCORES_PER_PASS)


class TextFit:
    """`rows` are those whose labels it may read: all of `known`, or a sample of `train` if they are too many."""

    def __init__(self, code: TextCode, texts: np.ndarray, known: np.ndarray, train: np.ndarray) -> None:
        share = _affordable(code.scores) / (1 + _characters(texts[known]) * _NGRAMS_PER_CHARACTER[code.characters])
        self.rows = known if share >= 1 else train[np.random.default_rng(0).random(len(train)) < share]
        batches = [
            (np.bincount(rows, minlength=batch.stop - batch.start), buckets.astype(np.int32))
            for batch, rows, buckets in code.ngrams(texts[self.rows].tolist())
        ]
        frequencies = np.bincount(np.concatenate([buckets for _, buckets in batches]), minlength=2**code.bits)
        # An n-gram of one text is as good as unseen when that text is held out, so it must look the same.
        self._idf = (1 + np.log((1 + len(self.rows)) / (1 + np.maximum(frequencies, 1)))).astype(np.float32)
        self._code, self._matrix = code, sparse.vstack([self._tf_idf(*batch) for batch in batches], "csr")

    def _tf_idf(self, sizes: np.ndarray, buckets: np.ndarray) -> sparse.csr_array:
        values = tf_idf(np.repeat(np.arange(len(sizes)), sizes), self._idf[buckets]).astype(np.float32)
        return sparse.csr_array((values, buckets, np.append(0, sizes.cumsum())), (len(sizes), len(self._idf)))

    def code(self, targets: np.ndarray, weights: np.ndarray) -> TextCode:
        """`targets` and `weights` are for `rows`. One of weight 0 has no part in the fit."""
        return replace(
            self._code, weights=pack(np.column_stack([self._idf, ridge_kernel(self._matrix, targets, weights)]))
        )

    def scores(self, targets: np.ndarray, weights: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """Of the `wanted` among `rows`."""
        return self._matrix[wanted] @ ridge_kernel(self._matrix, targets, weights)
