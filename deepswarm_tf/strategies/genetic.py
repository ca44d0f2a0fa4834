"""Genetic search (Strauch and Grundy 2021), optionally guided by a surrogate."""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random
from typing import Any, TypeVar, cast

from deepswarm_tf.settings.schema import SearchSettings
from deepswarm_tf.space.choices import Candidate, Mutation, Space
from deepswarm_tf.strategies.base import Strategy
from deepswarm_tf.strategies.messages import Pace, Proposal
from deepswarm_tf.strategies.surrogate import Surrogate
from deepswarm_tf.strategies.walks import by_heuristics

_LARGEST_POPULATION = 20  # the paper's
_SMALLEST_POPULATION = 4
_GENERATIONS_WANTED = 6
_OPERATOR_ATTEMPTS = 8
_Result = TypeVar("_Result")


@dataclass
class _Generation:
    size: int
    members: list[str] = field(default_factory=list)  # keys; a genome may be there more than once


@dataclass(frozen=True)
class _Child:
    candidate: Candidate
    parents: tuple[str, ...] = ()
    operators: tuple[str, ...] = ()


class GeneticSearch(Strategy):
    """A generation is full once its members are proposed, and the next breeds from the results that are in.

    The last place in each generation goes to a new genome, so repeats cannot keep a search going for ever.
    """

    def __init__(self, space: Space, settings: SearchSettings, *, minimise: bool = False) -> None:
        super().__init__(space, settings, minimise=minimise)
        self._ga = settings.ga
        self._generations: list[_Generation] = []
        self._trained_in: dict[str, int] = {}
        self._surrogate = Surrogate(space, self.history)

    @property
    def schedule(self) -> float | None:
        generations = self._ga.generations
        return None if generations is None else min(1.0, self._current() / max(1, generations - 1))

    def accept(self, proposal: Proposal) -> None:
        super().accept(proposal)
        if proposal.group == len(self._generations):
            self._generations.append(_Generation(0))
        generation = self._generations[proposal.group]
        generation.size = proposal.notes.get("population", generation.size)
        generation.members += proposal.notes.get("repeats", ())
        if proposal.notes["operators"] != ["elite"]:
            generation.members.append(proposal.candidate.key)
        self._trained_in[proposal.candidate.key] = proposal.group

    def snapshot(self) -> dict[str, Any]:
        return {"generations": [list(generation.members) for generation in self._generations]}

    def _introduction(self, candidate: Candidate) -> Proposal:
        return Proposal(self.proposed, candidate, self._current(), {"introduced": True, "parents": [], "operators": []})

    def _propose(self, rng: Random, pace: Pace) -> Proposal | None:
        number = self._current()
        if self._ga.generations is not None and number >= self._ga.generations:
            self.ending = f"all {self._ga.generations} generations are done"
            return None
        generation = self._generations[number] if number < len(self._generations) else _Generation(0)
        size = generation.size or self._population_size(pace)
        repeats: list[str] = []

        def proposal(child: _Child) -> Proposal:
            notes = {"parents": list(child.parents), "operators": list(child.operators), "population": size}
            return Proposal(self.proposed, child.candidate, number, notes | ({"repeats": repeats} if repeats else {}))

        if not generation.members:
            for elite in self.history.best(self._ga.elites):
                if self._trains_on(elite, number):
                    return proposal(_Child(elite, (elite.key,), ("elite",)))

        population = self._population(number)
        # Unscreened, a known genome takes its place in the generation like any other.
        while not self._ga.guided and len(generation.members) + len(repeats) < size - 1:
            child = self._offspring(population, rng)
            if child is None:
                break
            known = self.knows(child.candidate)
            if self._trains_on(child.candidate, number) if known else pace.affords(child.candidate):
                return proposal(child)
            if not known:
                break
            repeats.append(child.candidate.key)
        child = self._new_child(population, rng, pace)
        return proposal(child) if child else None

    def _new_child(self, population: list[Candidate], rng: Random, pace: Pace) -> _Child | None:
        born: dict[str, _Child] = {}

        def register(child: _Child | None) -> Candidate | None:
            return born.setdefault(child.candidate.key, child).candidate if child else None

        def breed() -> Candidate | None:
            child = self._offspring(population, rng)
            if (
                child
                and population
                and self._ga.guided
                and (self.knows(child.candidate) or child.candidate.key in born)
            ):
                child = self._mutated(child, rng)
            return register(child)

        def vary(promising: list[Candidate]) -> Candidate | None:
            candidate = rng.choice(promising)
            return register(self._mutated(born.get(candidate.key, _Child(candidate)), rng))

        is_screened = self._ga.guided and not pace.is_cheap
        count = self.screened // 2 if is_screened else 1
        found = self._shortlist(breed, rng, pace, self.space.max_depth, count)
        if not found:
            return None
        chosen = found[0]
        if is_screened:
            chosen = self._surrogate.pick(found, pace, rng, vary=vary, variations=count if population else 0)
        return born.get(chosen.key, _Child(chosen))

    def _current(self) -> int:
        """The number of the generation that the next proposal joins."""
        if not self._generations:
            return 0
        last = self._generations[-1]
        size = last.size or self._ga.population or _LARGEST_POPULATION
        return len(self._generations) - (len(last.members) < size)

    def _population_size(self, pace: Pace) -> int:
        if self._ga.population or pace.expected is None:
            return self._ga.population or _LARGEST_POPULATION
        fitting = round(pace.expected / (self._ga.generations or _GENERATIONS_WANTED))
        return min(_LARGEST_POPULATION, max(_SMALLEST_POPULATION, fitting))

    def _trains_on(self, known: Candidate, number: int) -> bool:
        """With partial training, a genome from an earlier generation goes on from its checkpoint."""
        return (
            self.settings.partial.schedule != "flat"
            and self.history.succeeded(known.key)
            and known.key not in self.history.pending
            and self._trained_in[known.key] < number
        )

    def _population(self, number: int) -> list[Candidate]:
        """Who may breed generation `number`, fittest first: the one before, with the elites in place of its weakest."""
        if number == 0:
            return []
        # Older members stand in for those still training, so that no worker waits.
        size = len(self._generations[number - 1].members)
        earlier = (key for generation in self._generations[number - 1 :: -1] for key in reversed(generation.members))
        reported = [key for key in earlier if key in self.history.fitness][:size]
        keys = sorted(filter(self.history.succeeded, reported), key=lambda key: -self.history.fitness[key])
        elites = [elite.key for elite in self.history.best(min(size, self._ga.elites)) if elite.key not in keys]
        keys = sorted(keys[: size - len(elites)] + elites, key=lambda key: -self.history.fitness[key])
        return [self.history.candidates[key] for key in keys]

    def _offspring(self, population: list[Candidate], rng: Random) -> _Child | None:
        if not population:
            depth = rng.randint(*sorted(self._ga.first_depth or (1, self.space.max_depth)))
            founder = self.space.walk(by_heuristics(rng), min(depth, self.space.max_depth))
            return _Child(founder) if founder else None
        mother = self._tournament(population, rng)
        child = _Child(mother, (mother.key,))
        if rng.random() < self._ga.crossover:
            father = self._tournament(population, rng)
            if crossed := _attempt(lambda: self.space.cross(mother, father, rng)):
                child = _Child(crossed, (mother.key, father.key), ("crossover",))
        return self._mutated(child, rng) if rng.random() < self._ga.mutation else child

    def _tournament(self, fittest_first: list[Candidate], rng: Random) -> Candidate:
        entrants = rng.sample(range(len(fittest_first)), min(self._ga.tournament, len(fittest_first)))
        return fittest_first[min(entrants)]

    def _mutated(self, child: _Child, rng: Random) -> _Child:
        weights = dict(self._ga.mutations)

        def mutate() -> _Child | None:
            mutation = cast(Mutation, rng.choices(list(weights), list(weights.values()))[0])
            mutant = self.space.mutate(child.candidate, mutation, rng)
            return _Child(mutant, child.parents, (*child.operators, mutation)) if mutant else None

        return _attempt(mutate) or child


def _attempt(operator: Callable[[], _Result | None]) -> _Result | None:
    """An operator whose result cannot be built starts again."""
    return next(filter(None, (operator() for _ in range(_OPERATOR_ATTEMPTS))), None)
