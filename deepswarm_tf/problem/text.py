"""Free text → hashed n-grams → the scores of a linear model on their TF-IDF."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from deepswarm_tf.problem.packing import MULTIPLIER, mixed, unpack

LONGEST_TEXT = 5000  # characters; the rest are not read
_CHARACTERS_AT_ONCE = 100_000
_LONGEST_CHARACTER_GRAM = 5
_ASCII_IN_WORDS = np.array([chr(code).isalnum() for code in range(129)])
_ALPHABETS = (0xC0, 0x2000)  # after these come symbols, and scripts that put no space between words


@dataclass(frozen=True)
class TextCode:
    """Its features are the scores, then the logarithm of the text's length."""

    bits: int  # of a bucket's number
    characters: bool  # whether runs of characters count, beside words and pairs of words
    scores: int
    weights: str = ""  # packed, a row for each bucket: its inverse document frequency, then its weight in each score

    @property
    def width(self) -> int:
        return self.scores + 1

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        features = np.empty((len(texts), self.width), np.float32)
        features[:, -1] = np.log1p([len(text) for text in texts])
        for batch, rows, buckets in self.ngrams(texts):
            values = tf_idf(rows, self._weights[0][buckets])
            for score, weights in enumerate(self._weights[1:]):
                features[batch, score] = np.bincount(rows, values * weights[buckets], batch.stop - batch.start)
        return features

    def ngrams(self, texts: Sequence[str]) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """For a batch of texts at a time: which of its rows have an n-gram in which buckets, sorted and each once."""
        start, size = 0, 0
        for stop, text in enumerate(texts, 1):
            size += min(len(text), LONGEST_TEXT) + 2
            if size >= _CHARACTERS_AT_ONCE or stop == len(texts):
                yield slice(start, stop), *self._buckets(texts[start:stop])
                start, size = stop, 0

    @cached_property
    def _weights(self) -> np.ndarray:
        return np.ascontiguousarray(unpack(self.weights, 1 + self.scores).T)

    def _buckets(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        padded = [f" {text[:LONGEST_TEXT]} " for text in texts]
        codes = np.frombuffer("".join(padded).encode("utf-32-le", "replace"), "<u4").astype(np.int64)
        rows = np.repeat(np.arange(len(texts), dtype=np.uint64), [len(text) for text in padded])
        starts, words = _words(codes)
        grams = [(rows[starts], words), *_runs(rows[starts], words, 2)]
        if self.characters:
            grams += _runs(rows, codes.astype(np.uint64), _LONGEST_CHARACTER_GRAM)
        keys = np.concatenate([own << self.bits | mixed(hashes) >> (64 - self.bits) for own, hashes in grams])
        keys.sort()
        keys = np.append(keys[:1], keys[1:][keys[1:] != keys[:-1]]).astype(np.int64)
        return keys >> self.bits, keys & (2**self.bits - 1)


def tf_idf(rows: np.ndarray, idf: np.ndarray) -> np.ndarray:
    """An n-gram counts once however often a text has it, and each text's values have a length of 1."""
    return idf / np.sqrt(np.bincount(rows, idf * idf) + 1e-12)[rows]


def _words(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each word starts, and its hash. A mark or an ideograph is a word of its own."""
    joins = _ASCII_IN_WORDS[np.minimum(codes, 128)] | ((codes >= _ALPHABETS[0]) & (codes < _ALPHABETS[1]))
    starts = np.flatnonzero(np.append(True, ~(joins[1:] & joins[:-1])))
    within = np.arange(len(codes)) - np.repeat(starts, np.diff(starts, append=len(codes)))
    hashes = np.add.reduceat(mixed(mixed((within << 32 | codes).astype(np.uint64))), starts)
    is_word = codes[starts] != ord(" ")
    return starts[is_word], hashes[is_word]


def _runs(rows: np.ndarray, items: np.ndarray, longest: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows and hashes of each two or more items that follow one another in a row."""
    hashes = items
    for more in range(1, longest):
        hashes = hashes[:-1] * MULTIPLIER + items[more:]
        is_whole = rows[more:] == rows[:-more]
        yield rows[more:][is_whole], hashes[is_whole]
