"""One KerasTuner hyperparameter as a `Choice` among numbered values."""

import json
from bisect import bisect
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from keras_tuner.engine import hyperparameters as hp_types

from deepswarm_tf.space.choices import Choice

GRID = 4096  # values that stand for a continuous range, or for one with more steps than this


class Dimension:
    def __init__(self, hp: hp_types.HyperParameter) -> None:
        self.name: str = hp.name
        self.conditions = hp.conditions
        ordered = isinstance(hp, hp_types.Int | hp_types.Float) or bool(getattr(hp, "ordered", False))
        self.values = _values(hp, ordered)
        # One name may be declared under several conditions, with another range under each.
        scope = json.dumps([condition.get_config() for condition in hp.conditions]) if hp.conditions else ""
        # A value that fills several places has one option, the middle place, in all of them.
        self._options: dict[Any, int] = {}
        start = 0
        for value, places in Counter(self.values).items():
            self._options[value] = start + places // 2
            start += places
        options = tuple(self._options[value] for value in self.values)
        self.choice = Choice(hp.name + scope, options, (1.0,) * len(options), ordered)
        self.varies = len(self._options) > 1

    def is_active(self, values: Mapping[str, Any]) -> bool:
        return not self.conditions or all(condition.is_active(values) for condition in self.conditions)

    def index(self, value: Any) -> int:
        """The number of a value, or of one next to it: a default need not lie on the grid."""
        if value not in self._options:
            value = self.values[max(0, bisect(self.values, value) - 1) if self.choice.ordered else 0]
        return self._options[value]


def _values(hp: hp_types.HyperParameter, ordered: bool) -> tuple[Any, ...]:
    if isinstance(hp, hp_types.Choice | hp_types.Boolean | hp_types.Fixed):
        return tuple(sorted(set(hp.values)) if ordered else dict.fromkeys(hp.values))
    grid = sorted(hp.prob_to_value((index + 0.5) / GRID) for index in range(GRID))
    if isinstance(hp, hp_types.Int) and hp.step is None:
        return tuple(grid)  # small integers fill several places each, which keeps the scale logarithmic
    return tuple(dict.fromkeys(grid))


def parents_first(dimensions: Sequence[Dimension]) -> list[Dimension]:
    """Hyperparameters that came from a worker are listed by type, so a child may stand before its parent."""
    ordered: list[Dimension] = []
    waiting = list(dimensions)
    while waiting:
        names = {dimension.name for dimension in waiting}
        ready = (one for one in waiting if not any(condition.name in names for condition in one.conditions))
        ordered.append(next(ready, waiting[0]))
        waiting.remove(ordered[-1])
    return ordered
