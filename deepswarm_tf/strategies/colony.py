"""Ant colony search (DeepSwarm: Byla and Pang 2019), optionally guided by a surrogate."""

import heapq
import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from deepswarm_tf.settings.schema import SearchSettings
from deepswarm_tf.space.choices import Candidate, Space
from deepswarm_tf.strategies.base import REDRAWS, Strategy
from deepswarm_tf.strategies.messages import Pace, Proposal
from deepswarm_tf.strategies.pheromone import Edge, Pheromone, choice_rule
from deepswarm_tf.strategies.surrogate import Surrogate
from deepswarm_tf.strategies.walks import by_heuristics, straying

_RANK_DEPOSITS = (0.4, 0.3, 0.2, 0.1)
_REPEAT_LIMIT = 32  # in a row; then the ant is sent again until it finds something new
_FIRST_DEPTH_SHARE = 0.4
_FULL_DEPTH_AT = 1 / 3  # of the budget
_FEW_TRIALS = 12


@dataclass
class _Trail:
    """The state that ants change. A round's global update comes when `ant_count` more ants are home, whichever."""

    pheromone: Pheromone
    sent: int = 0
    home: int = 0


class Colony(Strategy):
    def __init__(self, space: Space, settings: SearchSettings, *, minimise: bool = False) -> None:
        super().__init__(space, settings, minimise=minimise)
        self._aco = settings.aco
        self._trail = _Trail(Pheromone(self._aco.pheromone))
        self._depth = 1
        self._leaders: list[Candidate] = []
        self._surrogate = Surrogate(space, self.history)

    @property
    def pheromone(self) -> Pheromone:
        return self._trail.pheromone

    @property
    def schedule(self) -> float | None:
        rounds = self._aco.rounds
        return None if rounds is None else min(1.0, self._round(self._trail) / max(1, rounds - 1))

    def accept(self, proposal: Proposal) -> None:
        super().accept(proposal)
        for repeat in proposal.notes.get("repeats", ()):
            self._repeat(self._trail, repeat)
        self._send(self._trail, proposal.candidate.choices)
        self._depth = proposal.notes.get("depth", self._depth)

    def tell(self, proposal: Proposal, fitness: float | None) -> None:
        super().tell(proposal, fitness)
        if self.history.succeeded(proposal.candidate.key):
            ranked = sorted([*self._leaders, proposal.candidate], key=lambda one: -self.history.fitness[one.key])
            self._leaders = ranked[: len(_RANK_DEPOSITS)]
        self._come_home(self._trail)

    def snapshot(self) -> dict[str, Any]:
        best = dict(self._leaders[0].choices) if self._leaders else {}
        return {"pheromone": self.pheromone.to_plain(), "best": best, "depth": self._depth}

    def _introduction(self, candidate: Candidate) -> Proposal:
        return replace(super()._introduction(candidate), group=self._round(self._trail))

    def _propose(self, rng: Random, pace: Pace) -> Proposal | None:
        trail, repeats = self._trail, list[dict[str, Any]]()
        while True:
            if self._aco.rounds is not None and self._round(trail) >= self._aco.rounds:
                self.ending = f"all {self._aco.rounds} rounds are done"
                return None
            depth = self._depth_for(trail, pace)
            if self._aco.guided or len(repeats) == _REPEAT_LIMIT:
                walk = None
                break
            walk = self._lone_ant(trail, rng, pace, depth)
            if walk is None or not self.knows(walk):
                break
            if not repeats:
                trail = replace(trail, pheromone=trail.pheromone.copy())
            same_route = walk.choices == self.history.candidates[walk.key].choices
            repeats.append({"key": walk.key} if same_route else {"key": walk.key, "choices": dict(walk.choices)})
            self._repeat(trail, repeats[-1])

        while walk is None and (walk := self._new_walk(trail, rng, pace, depth)) is None:
            if self.ending:
                return None
            depth += 1
        notes = {"depth": depth, "repeats": repeats} if repeats else {"depth": depth}
        return Proposal(self.proposed, walk, self._round(trail), notes)

    def _lone_ant(self, trail: _Trail, rng: Random, pace: Pace, depth: int) -> Candidate | None:
        rule = choice_rule(trail.pheromone, self._aco, rng)
        walks = (self.space.walk(rule, depth) for _ in range(REDRAWS))
        return next((walk for walk in walks if walk and (self.knows(walk) or pace.affords(walk))), None)

    def _new_walk(self, trail: _Trail, rng: Random, pace: Pace, depth: int) -> Candidate | None:
        rule = choice_rule(trail.pheromone, self._aco, rng)
        if not self._aco.guided:
            return next(iter(self._shortlist(lambda: self.space.walk(rule, depth), rng, pace, depth)), None)

        leaders = self._leaders_for(pace)

        def follower(leaders: list[Candidate]) -> Candidate | None:
            return self.space.walk(straying(rng.choice(leaders), rng, rule), depth)

        def ant() -> Candidate | None:
            # Pheromone alone soon sends every ant the same way, which leaves the surrogate nothing to choose from.
            role = rng.random()
            if role < 0.35 and leaders:
                return follower(leaders)
            return self.space.walk(rule if role < 0.7 else by_heuristics(rng), depth)

        walks = self._shortlist(ant, rng, pace, depth, 1 if pace.is_cheap else self.screened // 2)
        if not walks or pace.is_cheap:
            return next(iter(walks), None)
        return self._surrogate.pick(walks, pace, rng, vary=follower, variations=self.screened // 2)

    def _leaders_for(self, pace: Pace) -> list[Candidate]:
        if all(map(pace.is_relevant, self._leaders)):
            return self._leaders
        history = self.history
        keys = (key for key in history.fitness if history.succeeded(key) and pace.is_relevant(history.candidates[key]))
        return [
            history.candidates[key] for key in heapq.nlargest(len(_RANK_DEPOSITS), keys, history.fitness.__getitem__)
        ]

    def _round(self, trail: _Trail) -> int:
        return trail.sent // self._aco.ant_count

    def _depth_for(self, trail: _Trail, pace: Pace) -> int:
        deepest = self.space.max_depth
        depth = max(self._depth, self._round(trail) + 1)
        if self._aco.depth == "full":
            return deepest
        if self._aco.depth == "paced":
            if pace.expected is not None and pace.expected <= _FEW_TRIALS:
                return deepest
            share = _FIRST_DEPTH_SHARE + (1 - _FIRST_DEPTH_SHARE) * pace.progress / _FULL_DEPTH_AT
            depth = max(depth, round(deepest * share))
        return min(depth, deepest)

    def _send(self, trail: _Trail, choices: Mapping[str, Any]) -> None:
        trail.sent += 1
        trail.pheromone.local_update(choices)

    def _repeat(self, trail: _Trail, repeat: Mapping[str, Any]) -> None:
        self._send(trail, repeat.get("choices") or self.history.candidates[repeat["key"]].choices)
        self._come_home(trail)

    def _come_home(self, trail: _Trail) -> None:
        trail.home += 1
        if trail.home % self._aco.ant_count == 0:
            trail.pheromone.global_update(self._deposits())

    def _deposits(self) -> dict[Edge, float]:
        amounts: tuple[float, ...] = _RANK_DEPOSITS
        if self._aco.pheromone.deposit == "score" and self._leaders:
            best = self.history.fitness[self._leaders[0].key]
            amounts = (1 / (10 * max(-best, math.ulp(1.0))) if self.minimise else max(best, 0.0),)
        deposits: dict[Edge, float] = defaultdict(float)
        for leader, amount in zip(self._leaders, amounts, strict=False):
            for edge in leader.choices.items():
                deposits[edge] += amount
        return deposits
