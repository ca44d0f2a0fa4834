"""The pheromone table, its two updates, and the ants' choice rule (Byla and Pang 2019)."""

from bisect import bisect
from collections.abc import Mapping
from random import Random
from typing import Any

import numpy as np

from deepswarm_tf.settings.schema import ColonySettings, PheromoneSettings
from deepswarm_tf.space.choices import Choice, Chooser
from deepswarm_tf.strategies.walks import position

Edge = tuple[str, Any]  # a choice's key, and one of its options
_Level = tuple[float, int]  # τ, and the number of global updates before it was written
_FLOOR = 1e-12


class Pheromone:
    """A choice joins the graph, with τ0 on every option, when an ant first makes it.

    Evaporation is applied on reading, so a round costs the same however large the graph is.
    """

    def __init__(self, settings: PheromoneSettings) -> None:
        self._settings = settings
        self._rounds = 0
        self._joined: dict[str, int] = {}
        self._levels: dict[str, dict[Any, _Level]] = {}

    def copy(self) -> "Pheromone":
        twin = Pheromone(self._settings)
        twin._rounds, twin._joined = self._rounds, dict(self._joined)
        twin._levels = {key: dict(levels) for key, levels in self._levels.items()}
        return twin

    def level(self, key: str, option: Any) -> float:
        written = self._levels.get(key, {}).get(option)
        return self._evaporated(*written) if written else self._untouched(key)

    def levels(self, choice: Choice) -> np.ndarray:
        levels = np.full(len(choice.options), self._untouched(choice.key))
        for option, written in self._levels.get(choice.key, {}).items():
            if (index := position(choice, option)) is not None:
                levels[index] = self._evaporated(*written)
        return levels

    def local_update(self, choices: Mapping[str, Any]) -> None:
        """τ ← (1−ρ)τ + ρτ0 on what one ant used."""
        decay, start = self._settings.decay, self._settings.start
        for key, option in choices.items():
            self._write(key, option, (1 - decay) * self.level(key, option) + decay * start)

    def global_update(self, deposits: Mapping[Edge, float]) -> None:
        """τ ← (1−α)τ + αΔτ on every edge, where Δτ is 0 unless given."""
        self._rounds += 1
        for (key, option), deposit in deposits.items():
            self._write(key, option, self.level(key, option) + self._settings.evaporation * deposit)

    def to_plain(self) -> dict[str, dict[str, float]]:
        return {
            key: {str(option): self._evaporated(*written) for option, written in levels.items()}
            for key, levels in self._levels.items()
        }

    def _write(self, key: str, option: Any, level: float) -> None:
        if key not in self._levels:
            self._joined[key], self._levels[key] = self._rounds, {}
        self._levels[key][option] = (level, self._rounds)

    def _untouched(self, key: str) -> float:
        return self._evaporated(self._settings.start, self._joined.get(key, self._rounds))

    def _evaporated(self, level: float, written_at: int) -> float:
        return max(_FLOOR, level * (1 - self._settings.evaporation) ** (self._rounds - written_at))


def choice_rule(pheromone: Pheromone, settings: ColonySettings, rng: Random) -> Chooser:
    """An option weighs τ·η^β. With chance q0 take the heaviest, ties at random; otherwise draw by weight.

    Weights are worked out once for all the ants that share the rule, so make a new one after an update.
    """
    weighed: dict[str, tuple[Choice, np.ndarray, np.ndarray]] = {}

    def choose(choice: Choice) -> Any:
        if choice.key not in weighed or weighed[choice.key][0] != choice:
            heuristics = np.array(choice.heuristics)
            weights = pheromone.levels(choice) * (heuristics / heuristics.max()) ** settings.beta
            weighed[choice.key] = choice, np.flatnonzero(weights >= weights.max() * (1 - 1e-9)), weights.cumsum()
        _, heaviest, cumulative = weighed[choice.key]
        if rng.random() < settings.greediness:
            return choice.options[heaviest[rng.randrange(len(heaviest))]]
        return choice.options[bisect(cumulative, rng.random() * cumulative[-1], hi=len(cumulative) - 1)]

    return choose
