"""Candidates as points, so that alike candidates are near each other."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from deepswarm_tf.space.choices import Candidate, Choice, Space
from deepswarm_tf.strategies.walks import position

_Column = tuple[str, str, Any]  # kind, the choice or trait that it belongs to, and which of its coordinates
_ARC = math.pi * 0.6
_ARC_RADIUS = 1.0


class Features:
    """An unordered option is a corner of a simplex, an ordered one a point on an arc, and a trait a coordinate.

    A choice that a walk never met is at the origin, equally far from each of its options.
    """

    def __init__(self, space: Space) -> None:
        self._space = space
        self._choices: dict[str, Choice] = {}

    def coordinates(self, candidate: Candidate) -> dict[_Column, float]:
        if not candidate.choices.keys() <= self._choices.keys():
            self._retrace(candidate)
        point: dict[_Column, float] = {("trait", name, 0): value for name, value in candidate.traits.items()}
        for key, option in candidate.choices.items():
            choice = self._choices.get(key)
            index = position(choice, option) if choice and choice.ordered and len(choice.options) > 2 else None
            if choice is None or index is None:
                point["option", key, option] = math.sqrt(0.5)
            else:
                angle = _ARC * index / (len(choice.options) - 1)
                point["arc", key, 0], point["arc", key, 1] = (
                    _ARC_RADIUS * math.cos(angle),
                    _ARC_RADIUS * math.sin(angle),
                )
        return point

    def _retrace(self, candidate: Candidate) -> None:
        """A candidate holds only its answers; walking it again shows the questions."""

        def choose(choice: Choice) -> Any:
            self._choices[choice.key] = choice
            option = candidate.choices.get(choice.key)
            return option if position(choice, option) is not None else choice.options[0]

        self._space.walk(choose, self._space.max_depth)


class Layout:
    """The columns that some candidates use. What other candidates have beyond them is summed up as `novelty`."""

    def __init__(self, features: Features, candidates: Sequence[Candidate]) -> None:
        self._features = features
        points = [features.coordinates(candidate) for candidate in candidates]
        self._columns = {column: at for at, column in enumerate(dict.fromkeys(c for point in points for c in point))}
        groups: dict[tuple[bool, str], int] = {}
        self.group = np.array(
            [groups.setdefault((kind == "trait", name), len(groups)) for kind, name, _ in self._columns], dtype=int
        )
        self.is_trait = np.array([is_trait for is_trait, _ in groups], dtype=bool)
        self._groups = groups
        self.points = self._matrix(points)[0]

    def place(self, candidates: Sequence[Candidate]) -> tuple[np.ndarray, np.ndarray]:
        """Points, and by group their squared length outside the columns; the last group is of unseen choices."""
        return self._matrix([self._features.coordinates(candidate) for candidate in candidates])

    def _matrix(self, points: list[dict[_Column, float]]) -> tuple[np.ndarray, np.ndarray]:
        matrix = np.zeros((len(points), len(self._columns)))
        novelty = np.zeros((len(points), len(self._groups) + 1))
        for row, point in enumerate(points):
            for column, value in point.items():
                if (at := self._columns.get(column)) is not None:
                    matrix[row, at] = value
                elif column[0] != "trait":
                    novelty[row, self._groups.get((False, column[1]), -1)] += value**2
        return matrix, novelty
