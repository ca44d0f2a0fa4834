"""What a strategy knows of a search space. Layer grammars and hyperparameter spaces both look like this."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from random import Random
from typing import Any, Literal, Protocol

Mutation = Literal["insert", "insert_pool", "remove", "alter"]


@dataclass(frozen=True)
class Choice:
    """One decision on a walk. Options are hashable JSON scalars; if `ordered`, neighbours are alike."""

    key: str
    options: tuple[Any, ...]
    heuristics: tuple[float, ...]
    ordered: bool = False


Chooser = Callable[[Choice], Any]


@dataclass(frozen=True)
class Candidate:
    """Where a walk led. Equal keys mean the same thing to train, however it was reached."""

    key: str
    choices: Mapping[str, Any]  # choice key → the option taken, in the order of the walk
    traits: Mapping[str, float] = field(default_factory=dict)  # known without training; a step of 1 is a big change


class Space(Protocol):
    """A method returns None when what it drew cannot be built or is past a limit: the caller draws again."""

    max_depth: int

    def walk(self, choose: Chooser, depth: int) -> Candidate | None:
        """Put choices to `choose`, to at most `depth`. The same answers always give the same walk."""

    def cross(self, mother: Candidate, father: Candidate, rng: Random) -> Candidate | None:
        """One-point crossover."""

    def mutate(self, parent: Candidate, mutation: Mutation, rng: Random) -> Candidate | None:
        """A space with nothing to insert or remove treats every mutation as `alter`."""
