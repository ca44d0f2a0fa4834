"""The ask-and-tell contract that every strategy keeps."""

from collections.abc import Callable, Iterable
from random import Random
from typing import Any

from deepswarm_tf.settings.schema import SearchSettings
from deepswarm_tf.space.choices import Candidate, Space
from deepswarm_tf.strategies.history import History
from deepswarm_tf.strategies.messages import Pace, Proposal
from deepswarm_tf.strategies.walks import DEAD_WALK_LIMIT, Sweep, straying, uniform

REDRAWS = 100
_SWEPT_AT_ONCE = 32


class Strategy:
    """Subclass it and write `draw`. Repeats, unaffordable candidates, exhaustion and resuming are handled here.

    A strategy with state of its own also overrides `accept` and `tell`, and changes that state nowhere else.
    """

    screened = 120  # candidates that a guided strategy weighs for each proposal

    def __init__(self, space: Space, settings: SearchSettings, *, minimise: bool = False) -> None:
        self.space = space
        self.settings = settings
        self.minimise = minimise
        self.history = History()
        self.proposed = 0
        self.ending: str | None = None
        self._sweeps: dict[int, Sweep] = {}

    def draw(self, rng: Random) -> Candidate | None:
        """Suggest a candidate, from `self.space`, `self.history` and no other randomness than `rng`."""
        raise NotImplementedError(f"{type(self).__name__} must define draw(self, rng), which returns a candidate.")

    def ask(self, pace: Pace = Pace()) -> Proposal | None:  # noqa: B008 (frozen)
        """The next candidate to train; or None, with the reason in `ending`."""
        self.ending = None
        proposal = self._propose(Random(f"{self.settings.seed}/{self.proposed}"), pace)
        if proposal:
            self.accept(proposal)
        return proposal

    def accept(self, proposal: Proposal) -> None:
        """Take a proposal as made. Replaying `accept` and `tell` in their first order restores the state."""
        if proposal.number != self.proposed:
            raise ValueError(f"Expected proposal {self.proposed}, not {proposal.number}: replay them in order.")
        self.proposed += 1
        self.history.candidates.setdefault(proposal.candidate.key, proposal.candidate)
        self.history.pending[proposal.candidate.key] = proposal.number

    def tell(self, proposal: Proposal, fitness: float | None) -> None:
        """Higher is better. None, NaN and infinity mean that it failed."""
        if self.history.pending.get(proposal.candidate.key) != proposal.number:
            raise ValueError(f"Proposal {proposal.number} is not pending: tell each proposal's result once.")
        self.history.record(proposal.candidate, fitness)

    def introduce(self, candidate: Candidate) -> Proposal:
        """Propose a candidate from outside, as if the strategy had found it."""
        if self.knows(candidate):
            raise ValueError(f"Candidate {candidate.key} has been proposed already: check with knows() first.")
        proposal = self._introduction(candidate)
        self.accept(proposal)
        return proposal

    def knows(self, candidate: Candidate) -> bool:
        return candidate.key in self.history.candidates

    def space_changed(self) -> None:
        """Call this when the same answers may no longer give the same walk."""
        self._sweeps.clear()

    def snapshot(self) -> dict[str, Any]:
        """What the strategy has learnt, as plain JSON."""
        return {}

    @property
    def schedule(self) -> float | None:
        """How far through a set number of rounds or generations the next proposal is, from 0 to 1."""
        return None

    @property
    def _group(self) -> int:
        """A strategy with no rounds of its own has the colony's, so that partial training can grow."""
        return self.proposed // self.settings.aco.ant_count

    def _introduction(self, candidate: Candidate) -> Proposal:
        return Proposal(self.proposed, candidate, self._group, {"introduced": True})

    def _propose(self, rng: Random, pace: Pace) -> Proposal | None:
        found = self._shortlist(lambda: self.draw(rng), rng, pace, self.space.max_depth)
        return Proposal(self.proposed, found[0], self._group) if found else None

    def _shortlist(
        self, draw: Callable[[], Candidate | None], rng: Random, pace: Pace, depth: int, count: int = 1
    ) -> list[Candidate]:
        """Up to `count` new, affordable candidates; failing that, the likeliest new one.

        When `draw` finds none, blind walks try, and then every walk in turn. Empty if `depth` has nothing new.
        """
        costly: dict[str, Candidate] = {}

        def sift(drawn: Iterable[Candidate | None]) -> list[Candidate]:
            kept: dict[str, Candidate] = {}
            for candidate in drawn:
                if candidate and not self.knows(candidate):
                    if pace.affords(candidate):
                        kept.setdefault(candidate.key, candidate)
                    elif not pace.is_cheap:
                        costly.setdefault(candidate.key, candidate)
                    if len(kept) == count:
                        break
            return list(kept.values())

        blind = (self.space.walk(uniform(rng), rng.randint(1, depth)) for _ in range(REDRAWS))
        found = sift(draw() for _ in range(max(REDRAWS, count * 3 // 2)))
        found = found or sift(self._near_known(rng, pace, depth)) or sift(blind)
        if not found:
            sweep = self._sweeps.setdefault(depth, Sweep(self.space, depth))
            found = sift(sweep.untried(self.history.candidates, _SWEPT_AT_ONCE))
            if not (found or costly) and depth >= self.space.max_depth:
                self.ending = (
                    "every candidate in the space has been tried"
                    if sweep.complete
                    else f"{DEAD_WALK_LIMIT:,} walks in a row led to nothing that can be built within the limits"
                )
        return (
            found
            or sorted(
                costly.values(), key=lambda each: (pace.is_relevant(each), pace.log_prior_of(each)), reverse=True
            )[:1]
        )

    def _near_known(self, rng: Random, pace: Pace, depth: int) -> Iterable[Candidate | None]:
        """Few walks read only features that are paid for, but many of those near earlier trials do."""
        known = list(filter(pace.affords, self.history.candidates.values())) if pace.is_cheap else []
        for _ in range(REDRAWS if known else 0):
            yield self.space.walk(straying(rng.choice(known), rng, uniform(rng)), depth)
