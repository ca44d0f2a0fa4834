"""What has been proposed, and how it did."""

import heapq
import math

from deepswarm_tf.space.choices import Candidate


class History:
    """Every mapping is by candidate key."""

    def __init__(self) -> None:
        self.candidates: dict[str, Candidate] = {}  # in the order of proposing
        self.fitness: dict[str, float] = {}  # the latest; minus infinity if it failed
        self.pending: dict[str, int] = {}  # the proposal's number

    def record(self, candidate: Candidate, fitness: float | None) -> None:
        key = candidate.key
        self.candidates[key] = candidate  # training may have revealed more of its choices
        del self.pending[key]
        if fitness is not None and math.isfinite(fitness):
            self.fitness[key] = float(fitness)
        else:
            self.fitness[key] = -math.inf

    def succeeded(self, key: str) -> bool:
        return self.fitness.get(key, -math.inf) > -math.inf

    def best(self, count: int) -> list[Candidate]:
        """The fittest first; of equals, the one that reported first."""
        keys = heapq.nlargest(count, self.fitness, key=self.fitness.__getitem__)
        return [self.candidates[key] for key in keys if self.succeeded(key)]
