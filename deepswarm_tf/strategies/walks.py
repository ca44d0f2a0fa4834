"""Ways to answer a space's choices that need no pheromone."""

from collections.abc import Container, Iterator
from random import Random
from typing import Any

from deepswarm_tf.space.choices import Candidate, Choice, Chooser, Space

# Limits can rule out all of an astronomically large space, which no enumeration would finish.
DEAD_WALK_LIMIT = 20_000


def uniform(rng: Random) -> Chooser:
    return lambda choice: rng.choice(choice.options)


def by_heuristics(rng: Random) -> Chooser:
    def choose(choice: Choice) -> Any:
        if choice.heuristics.count(choice.heuristics[0]) == len(choice.heuristics):
            return rng.choice(choice.options)
        return rng.choices(choice.options, choice.heuristics)[0]

    return choose


def nudge(choice: Choice, index: int, rng: Random) -> int:
    """The index of another option: a near one if they are ordered, at a scale from a fiftieth to half the range."""
    count = len(choice.options)
    if count == 1:
        return 0
    if not choice.ordered:
        return (index + rng.randrange(1, count)) % count
    step = max(1, round(abs(rng.gauss(0, count * 0.02 * 25 ** rng.random()))))
    downwards = index == count - 1 or (index > 0 and rng.random() < 0.5)
    return max(0, index - step) if downwards else min(count - 1, index + step)


def position(choice: Choice, option: Any) -> int | None:
    """Where an option stands, without a scan when options are their own indices, as on a fine grid."""
    options = choice.options
    if type(option) is int and 0 <= option < len(options) and options[option] == option:
        return option
    return options.index(option) if option in options else None


def straying(leader: Candidate, rng: Random, otherwise: Chooser) -> Chooser:
    """Repeat the leader's walk but for a choice or a few."""
    keys = list(leader.choices)
    changed = set(rng.sample(keys, min(len(keys), rng.choice((1, 1, 2, 2, 3)))))

    def choose(choice: Choice) -> Any:
        index = position(choice, leader.choices[choice.key]) if choice.key in leader.choices else None
        if index is None:
            return otherwise(choice)
        return choice.options[nudge(choice, index, rng) if choice.key in changed else index]

    return choose


def every_walk(space: Space, depth: int) -> Iterator[Candidate | None]:
    """Each walk once, like an odometer: the last choice turns fastest."""
    wheels: list[list[Any]] = []  # for each choice on the walk, the options still to come, the present one last
    asked = 0

    def choose(choice: Choice) -> Any:
        nonlocal asked
        if asked == len(wheels):
            wheels.append(list(dict.fromkeys(choice.options))[::-1])
        asked += 1
        return wheels[asked - 1][-1]

    while True:
        asked = 0
        yield space.walk(choose, depth)
        while wheels and len(wheels[-1]) == 1:
            wheels.pop()
        if not wheels:
            return
        wheels[-1].pop()


class Sweep:
    """Finds the first untried candidates up to a depth, shallowest first, going on from where it last stopped."""

    def __init__(self, space: Space, depth: int) -> None:
        self.complete = True  # False once it has given up among walks that cannot be built
        self._found: dict[str, Candidate] = {}
        self._rest = self._candidates(space, depth)

    def untried(self, tried: Container[str], count: int) -> list[Candidate]:
        self._found = {key: candidate for key, candidate in self._found.items() if key not in tried}
        while len(self._found) < count and (candidate := next(self._rest, None)):
            if candidate.key not in tried:
                self._found.setdefault(candidate.key, candidate)
        return list(self._found.values())

    def _candidates(self, space: Space, depth: int) -> Iterator[Candidate]:
        dead = 0
        for limit in range(1, depth + 1):
            for candidate in every_walk(space, limit):
                dead = 0 if candidate else dead + 1
                if candidate:
                    yield candidate
                elif dead >= DEAD_WALK_LIMIT:
                    self.complete = False
                    return
