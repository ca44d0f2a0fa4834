"""KerasTuner's hyperparameters as a `Space`."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from random import Random
from typing import Any

from keras_tuner.engine.hyperparameters import HyperParameter

from deepswarm_tf.space.choices import Candidate, Choice, Chooser, Mutation
from deepswarm_tf.strategies.walks import nudge, uniform
from deepswarm_tf.tuner.dimensions import Dimension, parents_first

_SMALLEST_FAMILY = 3


class HyperparameterSpace:
    """A walk answers each active hyperparameter in turn. A candidate's key is its values, as JSON."""

    max_depth = 1

    def __init__(self) -> None:
        self._declared: list[Dimension] = []
        self._dimensions: list[Dimension] = []
        self._families: list[list[Dimension]] = []
        self._settled: dict[tuple[str, ...], set[tuple[Any, ...]]] = defaultdict(set)
        self._failed: set[str] = set()

    def extend(self, hyperparameters: list[HyperParameter]) -> None:
        """Catch up with an oracle's space, which only ever grows at its end."""
        new = hyperparameters[len(self._declared) :]
        if new:
            self._declared += map(Dimension, new)
            self._dimensions = parents_first(self._declared)
            families = defaultdict(list)
            for dimension in self._dimensions:
                families[dimension.values].append(dimension)
            self._families = [one for one in families.values() if len(one) >= _SMALLEST_FAMILY and one[0].varies]

    def settle(self, completed: Iterable[Mapping[str, Any]], failed: Iterable[Mapping[str, Any]]) -> None:
        """Rule out every walk that agrees with a completed trial on all of its names.

        A failed trial may not have met all of its names, so it rules out only itself.
        """
        self._failed = {self.candidate(values).key for values in failed}
        known = {dimension.name for dimension in self._dimensions}
        self._settled.clear()
        for values in completed:
            names = tuple(name for name in values if name in known)
            self._settled[names].add(tuple(values[name] for name in names))

    def walk(self, choose: Chooser, depth: int = 1) -> Candidate | None:
        choices: dict[str, int] = {}
        values: dict[str, Any] = {}
        for dimension in self._dimensions:
            if dimension.name not in values and dimension.is_active(values):
                index = choices[dimension.choice.key] = choose(dimension.choice)
                values[dimension.name] = dimension.values[index]
        if any(tuple(map(values.get, names)) in settled for names, settled in self._settled.items()):
            return None
        key = json.dumps(values)
        return None if key in self._failed else Candidate(key, choices, self._traits(choices))

    def cross(self, mother: Candidate, father: Candidate, rng: Random) -> Candidate | None:
        tail = {dimension.choice.key for dimension in self._dimensions[rng.randint(0, len(self._dimensions)) :]}
        inherited = {key: index for key, index in father.choices.items() if key in tail}
        return self._inherit({**father.choices, **mother.choices, **inherited}, rng)

    def mutate(self, parent: Candidate, mutation: Mutation, rng: Random) -> Candidate | None:
        open_choices = [one.choice for one in self._dimensions if one.choice.key in parent.choices and one.varies]
        if not open_choices:
            return None
        choice = rng.choice(open_choices)
        return self._inherit(
            {**parent.choices, choice.key: choice.options[nudge(choice, parent.choices[choice.key], rng)]}, rng
        )

    def candidate(self, values: Mapping[str, Any]) -> Candidate:
        """What a trial with these values amounts to, whoever chose them."""
        active = [one for one in self._dimensions if one.name in values and one.is_active(values)]
        choices = {one.choice.key: one.index(values[one.name]) for one in active}
        return Candidate(json.dumps({one.name: values[one.name] for one in active}), choices, self._traits(choices))

    def moderation(self, candidate: Candidate) -> float:
        """A prior: people draw a range around what they believe in, so its ends are the least likely places."""
        offsets = [
            2 * candidate.choices[one.choice.key] / (len(one.values) - 1) - 1
            for one in self._dimensions
            if one.choice.ordered and len(one.values) > 2 and one.choice.key in candidate.choices
        ]
        return -2 * sum(offset**2 for offset in offsets) / max(1, len(offsets))

    def _inherit(self, choices: Mapping[str, int], rng: Random) -> Candidate | None:
        def choose(choice: Choice) -> Any:
            return choices[choice.key] if choice.key in choices else uniform(rng)(choice)

        return self.walk(choose)

    def _traits(self, choices: Mapping[str, int]) -> dict[str, float]:
        """Hyperparameters with the same values are mostly one setting repeated by layer, and their total matters."""
        traits: dict[str, float] = {}
        for family in self._families:
            first = family[0].choice
            taken = [choices[one.choice.key] for one in family if one.choice.key in choices]
            scale = math.sqrt(len(family))
            if first.ordered:
                traits[first.key] = 2 * sum(taken) / (len(first.options) - 1) / scale
            else:
                traits |= {f"{first.key}={index}": 2 * taken.count(index) / scale for index in first.options}
        return traits
