"""Between a strategy and the record: asks for candidates, makes trials of them, and tells it their results."""

import re
from collections import Counter
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from deepswarm_tf.errors import SearchError
from deepswarm_tf.jobs import Job
from deepswarm_tf.schedule import speedups
from deepswarm_tf.schedule.frozen import Introduce
from deepswarm_tf.schedule.pace import Rating, pace_for
from deepswarm_tf.schedule.scheduler import Propose
from deepswarm_tf.schedule.trainings import Trainings
from deepswarm_tf.space.choices import Candidate
from deepswarm_tf.storage.folder import RunFolder
from deepswarm_tf.storage.record import Record, Training, by_fitness
from deepswarm_tf.storage.replay import replay
from deepswarm_tf.strategies import Proposal, make_strategy

_FAILURES_ALIKE, _FAILURES_OF_ANY_KIND = 3, 10
_FROM_EARLIER_RUN = 3


class Proposer:
    def __init__(self, folder: RunFolder, trainings: Trainings) -> None:
        self._folder, self._record, self._trainings = folder, folder.record, trainings
        self._settings, self._space = trainings.sizing.settings, trainings.space
        self.strategy = make_strategy(self._space, self._settings, minimise=not self._record.data["maximise"])
        self.untold = replay(self._record, self.strategy)
        self._trial_of = {trial.proposal["key"]: number for number, trial in self._record.trials.items()}
        self._latest_group = max((trial.proposal["group"] for trial in self._record.trials.values()), default=0)
        self._failures: list[str] = []

    def propose(self, step: Propose) -> Proposal | None:
        """None when the strategy has no more, for the reason in its `ending`."""
        if start := self._start(step):
            return self._recorded(self.strategy.introduce(start), step.progress)
        asked = self.strategy.ask(pace_for(self._trainings, step.fitted, step.progress, step.expected, step.seconds))
        return asked and self._recorded(asked, step.progress)

    def introduce(self, step: Introduce) -> Job | None:
        """One that is known already, as from a survey, is fitted again without the strategy's hearing of it."""
        if self.strategy.knows(step.candidate):
            trial = self._record.trials[self._trial_of[step.candidate.key]]
            return self._trainings.fitted(f"{self._record.cycle}:features:{trial.number}", trial)
        proposal = self.strategy.introduce(step.candidate)
        return self.job_for(self._recorded(replace(proposal, notes=proposal.notes | {"survey": step.is_survey}), 0.0))

    def _recorded(self, proposal: Proposal, progress: float) -> Proposal:
        key, details = proposal.candidate.key, {}
        if key not in self._trial_of and (spec := self._space.spec(proposal.candidate)):
            details = {"architecture": spec.architecture.to_plain(), "recipe": spec.recipe.to_plain()}
        trial = self._trial_of.setdefault(key, len(self._trial_of) + 1)
        self._folder.write("proposal", trial=trial, proposal=proposal.to_plain(), progress=progress, **details)
        self.untold[proposal.number] = proposal
        if proposal.group > self._latest_group:
            self.show_pheromone()
        self._latest_group = proposal.group
        return proposal

    def job_for(self, proposal: Proposal) -> Job | None:
        """None for a known candidate that has had its training, whose fitness is then told at once."""
        trial = self._record.trials[self._trial_of[proposal.candidate.key]]
        if proposal.notes.get("survey"):
            return replace(self._trainings.fitted(f"search:{proposal.number}", trial, True), proposal=proposal.number)
        job = self._trainings.short(trial, proposal.number, self._fidelity(proposal.group))
        if job is None:
            cached = trial.latest.fitness if trial.latest else None
            self._folder.write("told", number=proposal.number, fitness=cached)
            self.strategy.tell(self.untold.pop(proposal.number), cached)
        return job

    def learn(self, training: Training) -> None:
        assert training.job.proposal is not None and training.outcome
        self.strategy.tell(self.untold.pop(training.job.proposal), training.fitness)
        if self._record.best is None and not training.succeeded:
            self._failures.append(training.outcome.cause)
            kinds = Counter(re.sub(r"\d+", "", cause)[:80] for cause in self._failures)
            if len(self._failures) >= (_FAILURES_ALIKE if len(kinds) == 1 else _FAILURES_OF_ANY_KIND):
                raise no_success(self._record)

    def show_pheromone(self) -> None:
        if self._settings.aco.pheromone.verbose:
            self._folder.write("pheromone", levels=self.strategy.snapshot().get("pheromone", {}))

    def _start(self, step: Propose) -> Candidate | None:
        """An earlier run's best; or, for the first trial of its kind, the listed start that suits the data best."""
        record, rating = self._record, Rating(self._trainings, step.seconds)
        earlier = self._from_earlier_run if self._settings.from_run else []
        for candidate in earlier[:_FROM_EARLIER_RUN]:
            is_fitted = "fitted" in candidate.traits
            is_usable = is_fitted == step.fitted and (not is_fitted or rating.is_affordable(candidate))
            if is_usable and not self.strategy.knows(candidate):
                return candidate
        if ":" in self._settings.strategy:
            return None
        starts = (each for each in self._starts if ("fitted" in each.traits) == step.fitted)
        if not (step.fitted or record.trained_trials):
            return max(starts, key=rating.as_start, default=None)
        if step.fitted or self._trainings.sizing.problem.kind == "flat":  # they cost little, so each has its turn
            return next((each for each in starts if not self.strategy.knows(each) and rating.is_affordable(each)), None)
        return None

    @cached_property
    def _starts(self) -> list[Candidate]:
        return [*self._space.starts, *(each for each in self._space.pretrained_starts if "fitted" not in each.traits)]

    @cached_property
    def _from_earlier_run(self) -> list[Candidate]:
        def best() -> list[dict[str, Any]]:
            earlier = Record(Path(str(self._settings.from_run)))
            winner = [earlier.trials[earlier.best.job.trial]] if earlier.best else []
            return [
                trial.proposal for trial in (*winner, *by_fitness(earlier.trials.values())[: 4 * _FROM_EARLIER_RUN])
            ]

        adopted = (self._space.adopt(Proposal.from_plain(each).candidate) for each in self._folder.decide("from", best))
        candidates = list({each.key: each for each in adopted if each}.values())
        if not (candidates or self._record.trials):
            self._folder.say(f"These Nodes allow none of the best architectures of {self._settings.from_run}.")
        return candidates

    def _fidelity(self, group: int) -> float:
        settings, record = self._settings, self._record
        if settings.partial.schedule == "flat":
            return 1.0
        groups = settings.ga.generations if settings.strategy == "ga" else settings.aco.rounds
        progress = group / max(1, groups - 1) if groups else record.search_progress
        return self._folder.decide(f"effort:{group}", lambda: speedups.fidelity(settings.partial, record, progress))


def no_success(record: Record) -> SearchError:
    last = next(each.outcome for each in reversed(record.trainings) if each.outcome)
    return SearchError(f"Every trial so far has failed, so the search stops. The last error was: {last.cause}")
