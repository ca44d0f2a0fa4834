"""How each column of a table becomes features, as plain data."""

import hashlib
import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise, product

import numpy as np

from deepswarm_tf.problem.crosses import Cross
from deepswarm_tf.problem.packing import mixed, unpack
from deepswarm_tf.problem.text import TextCode
from deepswarm_tf.sources.formats import ColumnKind, DecimalMark, FileFormat
from deepswarm_tf.sources.images import WhiteLevels
from deepswarm_tf.wording import dimensions, some

_LINEAR_SPREADS = 3.0
_LARGEST = 720.0  # above the tamed value of any finite number
_MOST_RANGES = 1e6
PERIOD_DAYS = (365.2425, 7.0, 1.0)
_DIGITS = 12
RARE_DIGITS = 6  # a rare value is only looked up to decide on a warning, so a shorter digest will do
_DECIMAL = re.compile(r"-?\d+\.\d*0")
_MARKED_AS_TEXT = re.compile(r"""(?:'|=")(\d+)"?""")


def digest(level: str) -> str:
    """Stands for a category in a run folder and an export, which hold none of the user's text."""
    return hashlib.sha256(level.encode(errors="replace")).hexdigest()[:_DIGITS]


def level_of(value: str | float) -> str:
    """A number as the text that its digest is taken of."""
    return value if isinstance(value, str) else repr(value).removesuffix(".0")


@dataclass(frozen=True)
class Lookup:
    """What training knew of each level. Its features are the target means, the logarithm of the count, and the rank.

    All are 0 for an unseen level.
    """

    digests: str  # end to end, the commonest level first
    statistics: str  # packed, a row for each level
    means: int
    ranked: int  # so many levels have a rank, from 1 up, by which a network can learn an embedding of them

    def __len__(self) -> int:
        return len(self.digests) // _DIGITS

    @property
    def width(self) -> int:
        return self.means + 2

    @cached_property
    def positions(self) -> dict[str, int]:
        return {self.digests[at * _DIGITS : (at + 1) * _DIGITS]: at for at in range(len(self))}

    @cached_property
    def features(self) -> np.ndarray:
        """A row for each level, and a last one for any other."""
        features = np.zeros((len(self) + 1, self.width), np.float32)
        features[:-1, :-1] = unpack(self.statistics, self.width - 1)
        features[: self.ranked, -1] = np.arange(1, self.ranked + 1)
        return features


@dataclass(frozen=True)
class FileCode:
    """How a column's images or sounds are decoded. Its features are 1 if the row has a file, and then what the
    model's own branch makes of that file: principal components, and the scores of a linear model."""

    shape: tuple[int, ...]
    sample_rate: int | None = None  # of sound, in Hz
    white_levels: WhiteLevels | None = None
    components: int = 0
    scores: int = 0

    @property
    def width(self) -> int:
        return 1 + self.components + self.scores

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def describe(self) -> str:
        if self.sample_rate:
            return f"sounds at {self.sample_rate:,} Hz, up to {self.shape[0] / self.sample_rate:.3g} s"
        return f"images at {dimensions(self.shape[:2])}"


@dataclass(frozen=True)
class Column:
    """A number or a date (in days) gives its tamed value; a category gives one feature a level.

    The features of a `lookup` follow those. Free text and file names are read as a category is, and have only the
    features of `text` or `file`.
    """

    name: str
    kind: ColumnKind
    levels: tuple[str, ...] = ()
    flag: bool = False  # one more feature, for a gap or for any other category
    raw: bool = False  # a sample of a signal, passed as it is but for the centre
    log_unit: float | None = None  # set for a long-tailed column, whose logarithm is taken
    centre: float = 0.0
    spread: float = 1.0
    periods: tuple[float, ...] = ()  # cycles that a date's values vary in
    day_first: bool | None = None
    digests: bool = False  # whether `levels` are digests; older run folders hold the text
    rare: tuple[str, ...] | None = None  # digests of the training values that are not levels, if they are few
    digits: int = 0  # the length of the longest code with a leading zero
    usual: tuple[float, float] | None = None  # values beyond these are far from any in training
    ends: tuple[float, float] | None = None  # of the training range; beyond them, the feature is linear in the value
    lookup: Lookup | None = None
    text: TextCode | None = None
    file: FileCode | None = None

    @property
    def width(self) -> int:
        whole = self.text or self.file
        return whole.width if whole else self._own_width + (self.lookup.width if self.lookup else 0)

    @property
    def _own_width(self) -> int:
        return (len(self.levels) if self.kind == "category" else 1 + 2 * len(self.periods)) + self.flag

    def encode(self, values: np.ndarray) -> np.ndarray:
        if self.text:
            return self.text.encode(values.tolist())
        if self.file:
            return np.outer(values != "", np.arange(self.width) == 0)
        own = self._own_features(values)
        return np.hstack([own, self.lookup.features[self.lookup_positions(values)]]) if self.lookup else own

    def keys(self, values: np.ndarray, bins: int) -> np.ndarray:
        """A hash of each value, as one side of a `Cross`."""
        return mixed(mixed(self._bits(values, bins)))

    def _bits(self, values: np.ndarray, bins: int) -> np.ndarray:
        if self.kind == "category":
            return self._places(values, self.lookup.positions if self.lookup else self._positions).astype(np.uint64)
        within = self._within_ends(values)
        if bins:
            within = np.rint((straighten(within, self.log_unit) - self.centre) * (bins / self.spread))
        return np.where(np.isnan(within), np.inf, within + 0.0).view(np.uint64)

    def lookup_positions(self, values: np.ndarray) -> np.ndarray:
        assert self.lookup
        known = self.lookup.positions
        if self.kind == "category":
            return self._places(values, known)
        distinct, inverse = np.unique(values, return_inverse=True)
        return np.array([known.get(digest(level_of(value)), len(known)) for value in distinct.tolist()])[inverse]

    def _own_features(self, values: np.ndarray) -> np.ndarray:
        if self.kind == "category":
            return self._places(values, self._positions)[:, None] == np.arange(self._own_width)
        if self.raw:
            return values[:, None] - self.centre
        gaps, within = np.isnan(values), self._within_ends(values)
        scaled = (straighten(within, self.log_unit) - self.centre) / self.spread
        # Linear in the bulk and logarithmic beyond: an outlier keeps its order but cannot swamp the rest.
        bulk = np.minimum(np.maximum(scaled, -_LINEAR_SPREADS), _LINEAR_SPREADS)
        features = np.empty((len(values), self._own_width))
        features[:, 0] = np.minimum(np.maximum(bulk + np.arcsinh(scaled - bulk), -_LARGEST), _LARGEST)
        if self.ends:
            excess = (values - within) / (self.ends[1] - self.ends[0])
            features[:, 0] += np.minimum(np.maximum(excess, -_MOST_RANGES), _MOST_RANGES)
        for position, (period, wave) in enumerate(product(self.periods, (np.sin, np.cos)), 1):
            features[:, position] = wave(2 * np.pi * values / period)
        features[gaps] = 0
        if self.flag:
            features[:, -1] = gaps
        return features

    def _within_ends(self, values: np.ndarray) -> np.ndarray:
        return np.minimum(np.maximum(values, self.ends[0]), self.ends[1]) if self.ends else values

    def unfamiliar(self, values: np.ndarray) -> np.ndarray:
        """Which values are categories that training never saw, or far beyond its numbers or dates."""
        if self.kind != "category":
            low, high = self.usual or (-np.inf, np.inf)
            return (values < low) | (values > high)
        if self.text or self.file or (self.flag and self.rare is None):
            return np.zeros(len(values), bool)
        texts, rare = values.tolist(), set(self.rare or ())
        unseen = {
            text
            for text in set(texts) - {""}
            if self._position(text, self._positions) == len(self.levels)
            and not any(digest(form)[:RARE_DIGITS] in rare for form in self._forms(text))
        }
        return np.fromiter(map(unseen.__contains__, texts), bool, len(texts))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {level: position for position, level in enumerate(self.levels)}

    def _places(self, values: np.ndarray, positions: dict[str, int]) -> np.ndarray:
        texts = values.tolist()
        found = {text: self._position(text, positions) for text in set(texts)}
        return np.fromiter(map(found.__getitem__, texts), int, len(texts))

    def _position(self, text: str, positions: dict[str, int]) -> int:
        for level in map(digest, self._forms(text)) if self.digests else [text]:
            if level in positions:
                return positions[level]
        return len(positions)

    def _forms(self, text: str) -> Iterator[str]:
        """The text, then what it may have been before a program took it for a number: 2134.0 was once 02134."""
        yield text
        if _DECIMAL.fullmatch(text):
            yield (text := text.rstrip("0").removesuffix("."))
        elif marked := _MARKED_AS_TEXT.fullmatch(text):
            yield (text := marked[1])
        if text.isdecimal():
            yield from (text.zfill(length) for length in range(len(text) + 1, self.digits + 1))
        if text in ("0", "1"):
            yield "true" if text == "1" else "false"


def _end_to_end(widths: list[int], start: int) -> list[range]:
    return [range(*ends) for ends in pairwise(accumulate(widths, initial=start))]


def straighten(values: np.ndarray, log_unit: float | None) -> np.ndarray:
    """A logarithm that is defined at zero and below as well."""
    return values if log_unit is None else np.arcsinh(values / log_unit)


@dataclass(frozen=True)
class TableCode:
    header: tuple[str, ...]  # every input column, in the order of training
    columns: tuple[Column, ...]
    dropped: dict[str, str]  # name → why
    decimal: DecimalMark | None
    format: FileFormat = field(default_factory=FileFormat)
    identifiers: tuple[str, ...] = ()  # written beside each prediction
    crosses: tuple[Cross, ...] = ()  # their features follow those of the columns

    @cached_property
    def width(self) -> int:
        return sum(each.width for each in self.columns) + sum(each.width for each in self.crosses)

    @cached_property
    def cross_places(self) -> list[range]:
        return _end_to_end([each.width for each in self.crosses], sum(each.width for each in self.columns))

    @property
    def places(self) -> list[range]:
        """Of each column's features."""
        return _end_to_end([each.width for each in self.columns], 0)

    def places_of(self, name: str) -> range:
        return next(places for column, places in zip(self.columns, self.places, strict=True) if column.name == name)

    @property
    def files(self) -> dict[str, FileCode]:
        """In the order in which their values follow the features in the model's input."""
        return {column.name: column.file for column in self.columns if column.file}

    def describe(self) -> list[str]:
        sides = [cross.sides for cross in self.crosses]
        listed: dict[str, Collection[str]] = {
            "Numbers": [column.name for column in self.columns if column.kind == "number"],
            "Dates": [column.name for column in self.columns if column.kind == "date"],
            "Categories": [f"{column.name} ({len(column.levels)})" for column in self.columns if column.levels],
            "Free text": [column.name for column in self.columns if column.text],
            "Files": [f"{name} ({code.describe()})" for name, code in self.files.items()],
            "With a target mean and a count for each value": [column.name for column in self.columns if column.lookup],
            "Likewise, for each combination of": dict.fromkeys(" × ".join(dict(each)) for each in sides),
            "Gaps filled in and flagged": [column.name for column in self.columns if column.flag and not column.levels],
        }
        lines = [f"{title}: {some(names, 12)}" for title, names in listed.items() if names]
        if self.dropped:
            lines.append("Not learnt from: " + some((f"{name} ({why})" for name, why in self.dropped.items()), 40))
        return lines
