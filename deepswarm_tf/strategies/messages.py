"""What passes between a strategy and the loop that owns it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from deepswarm_tf.space.choices import Candidate


@dataclass(frozen=True)
class Pace:
    """What the caller knows of its budget."""

    progress: float = 0.0  # share of the budget used
    expected: int | None = None  # trials that the whole budget allows
    log_prior: Callable[[Candidate], float] | None = None  # 0 is ideal, -1 a standard deviation worse
    affordable: Callable[[Candidate], bool] | None = None
    relevant: Callable[[Candidate], bool] | None = None  # the kind that is wanted; results of other kinds say little
    # A trial takes less time than weighing many candidates would. None that is unaffordable will do instead.
    is_cheap: bool = False

    def log_prior_of(self, candidate: Candidate) -> float:
        return self.log_prior(candidate) if self.log_prior else 0.0

    def affords(self, candidate: Candidate) -> bool:
        return self.is_relevant(candidate) and (self.affordable is None or self.affordable(candidate))

    def is_relevant(self, candidate: Candidate) -> bool:
        return self.relevant is None or self.relevant(candidate)


@dataclass(frozen=True)
class Proposal:
    """A candidate to train, with all that `Strategy.accept` needs to replay proposing it."""

    number: int
    candidate: Candidate
    group: int = 0  # round or generation
    notes: dict[str, Any] = field(default_factory=dict)

    def to_plain(self) -> dict[str, Any]:
        return {
            "number": self.number,
            "key": self.candidate.key,
            "choices": dict(self.candidate.choices),
            "traits": dict(self.candidate.traits),
            "group": self.group,
            "notes": self.notes,
        }

    @classmethod
    def from_plain(cls, plain: Mapping[str, Any]) -> "Proposal":
        candidate = Candidate(plain["key"], plain["choices"], plain["traits"])
        return cls(plain["number"], candidate, plain["group"], plain["notes"])
