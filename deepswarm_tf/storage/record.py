"""What the journal's events add up to. The run, the report and `load` all read a run through this."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from deepswarm_tf.jobs import DeviceProfile, Job, Outcome
from deepswarm_tf.space.architecture import Architecture
from deepswarm_tf.space.choices import Candidate
from deepswarm_tf.space.spec import ModelSpec, Recipe
from deepswarm_tf.storage.journal import FORMAT, Event, read_events
from deepswarm_tf.storage.migration import from_format_1
from deepswarm_tf.strategies import Proposal

_TEST_MARKS = {"test_fingerprint", "test_digest"}  # format 1 has only the first, which is of a few rows


@dataclass(eq=False)
class Training:
    number: int
    job: Job
    parameters: int
    multiply_adds: int
    step_cost: float  # the planner's estimate, which the outcome calibrates
    size_bytes: int | None = None  # estimated, as is the next; None in older runs
    latency_ms: float | None = None
    outcome: Outcome | None = None
    fitness: float | None = None
    ended_at: float = 0.0

    @property
    def finished(self) -> bool:
        return self.outcome is not None and self.outcome.status != "paused"

    @property
    def succeeded(self) -> bool:
        return self.outcome is not None and self.outcome.status == "ok"

    @property
    def score(self) -> float | None:
        return self.outcome.score if self.outcome else None


@dataclass(eq=False)
class Trial:
    """One distinct model, and all its trainings."""

    number: int
    proposal: dict[str, Any]
    plain_architecture: list[list[Any]] = field(repr=False)
    recipe: dict[str, Any]
    trainings: list[Training] = field(default_factory=list, repr=False)

    @cached_property
    def architecture(self) -> Architecture:
        return Architecture.from_plain(self.plain_architecture)

    @cached_property
    def candidate(self) -> Candidate:
        return Proposal.from_plain(self.proposal).candidate

    @property
    def spec(self) -> ModelSpec:
        return ModelSpec(self.architecture, Recipe(**self.recipe))

    @property
    def searched(self) -> list[Training]:
        return [training for training in self.trainings if training.job.purpose == "search" and training.finished]

    @property
    def latest(self) -> Training | None:
        """The training that gives the trial its score."""
        searched = self.searched
        return next((each for each in reversed(searched) if each.succeeded), searched[-1] if searched else None)


def by_fitness(trials: Iterable[Trial]) -> list[Trial]:
    """Those that succeeded, the fittest first."""
    fitness = {trial: latest.fitness for trial in trials if (latest := trial.latest) and latest.fitness is not None}
    return sorted(fitness, key=lambda trial: -fitness[trial])


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Searching a long journal's million new objects for garbage takes longer than reading them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Record:
    def __init__(self, folder: Path, events: list[Event] | None = None) -> None:
        self.folder = folder
        self.format = FORMAT  # that it was created with
        self.session: Event = {}  # the latest: settings, versions, hardware
        self.data: Event = {}
        self.trials: dict[int, Trial] = {}  # numbered from 1
        self.trainings: list[Training] = []
        self.by_label: dict[str, Training] = {}
        # Fitted trials come by the thousand, so those that are trained by gradient are listed apart as well.
        self.trained_trials: list[Trial] = []
        self.by_gradient: list[Training] = []
        self.unfinished: dict[int, Training] = {}
        self.search_progress = 0.0  # at the latest proposal
        self.strategy_events: list[Event] = []  # what the strategy proposed and was told, in order
        self.cycle = 0  # a finished run that is extended begins a new cycle of search and final trainings
        self.cycle_began_at_training = 0
        self.decisions: dict[str, Any] = {}
        self.best: Training | None = None  # the one in best.keras
        self.fittest_fit: Training | None = None  # in this cycle
        self.result: Event = {}  # the latest delivery
        self.trained: dict[int, Event] = {}  # deliveries of other trials, which the user asked for
        self.finished = self._is_delivered = False
        self.elapsed = 0.0
        with _collector_paused():
            for event in read_events(folder) if events is None else events:
                self.apply(event)

    def apply(self, event: Event) -> None:
        self.elapsed = event["at"]
        event = from_format_1(event) if self.format == 1 else event
        match event["event"]:
            case "created":
                self.format = event["format"]
            case "session":
                self.session = event
            case "data":
                self.finished &= all(self.data.get(key, event[key]) == event[key] for key in _TEST_MARKS & event.keys())
                self.data = event
            case "cycle":
                self.cycle, self.fittest_fit = self.cycle + 1, None
                self.finished, self.cycle_began_at_training = False, len(self.trainings)
                self.unfinished = {n: each for n, each in self.unfinished.items() if each.job.purpose == "search"}
            case "decision":
                self.decisions[event["name"]] = event["value"]
            case "proposal":
                if "architecture" in event:
                    trial = Trial(event["trial"], event["proposal"], event["architecture"], event.get("recipe", {}))
                    self.trials[trial.number] = trial
                    if "fitted" not in trial.proposal["traits"]:
                        self.trained_trials.append(trial)
                self.search_progress = event.get("progress", 0.0)
                self.strategy_events.append(event)
            case "job":
                training = Training(len(self.trainings), Job(**event["job"]), **event["size"])
                self.trainings.append(training)
                self.by_label[training.job.label] = self.unfinished[training.number] = training
                if not training.job.is_fitted:
                    self.by_gradient.append(training)
                self.trials[training.job.trial].trainings.append(training)
            case "outcome":
                training = self.trainings[event["training"]]
                training.outcome, training.ended_at = Outcome(**event["outcome"]), event["at"]
                training.fitness = event["fitness"]
                if training.finished:
                    self.unfinished.pop(training.number, None)
                if training.job.is_fitted and training.job.purpose == "search" and training.fitness is not None:
                    self.fittest_fit = max(self.fittest_fit or training, training, key=lambda each: each.fitness or 0)
                if event["best"]:
                    self.best, self._is_delivered = training, False
                if training.job.proposal is not None:
                    self.strategy_events.append(
                        {"event": "told", "number": training.job.proposal, "fitness": training.fitness}
                    )
            case "trained":
                self.trained[event["trial"]] = event
            case "told":
                self.strategy_events.append(event)
            case "result":
                self.result, self.best, self.finished = event, self.trainings[event["members"][0]], True
                self.result.setdefault("cycle", self.cycle)
                self.decisions.setdefault(f"{self.cycle}:ended", None)
                self._is_delivered = True

    @property
    def settings(self) -> dict[str, Any]:
        return self.session.get("settings", {}).get("DeepSwarm", {})

    @property
    def litert_slowness(self) -> float:
        """The machine's milliseconds for each one in a `Cost`."""
        return self.decisions.get("litert_slowness", 1.0)

    @property
    def device(self) -> DeviceProfile:
        """The one that the run began on, for which its networks and trials are sized."""
        return DeviceProfile(**self.decisions.get("device", {}))

    @property
    def delivered(self) -> Event:
        """The latest delivery, if best.keras is still that model."""
        return self.result if self._is_delivered else {}

    @property
    def comparison(self) -> Event | None:
        """With the user's own model, if it was made for the latest delivery."""
        found = self.decisions.get("baseline")
        return found if found and found["result_at"] == self.delivered.get("at") else None

    @property
    def decision_weights(self) -> list[float] | None:
        """Those of best.keras."""
        if self.delivered:
            return self.delivered.get("decision_weights")
        return self.best.outcome.decision_weights if self.best and self.best.outcome else None

    @property
    def names_its_inputs(self) -> bool:
        """False for a run that began from arrays or from the user's own code."""
        return not self.data or bool(self.data["location"] and not self.data["custom"])

    def merit(self, score: float | None) -> float:
        """A score turned so that higher is better."""
        return float("-inf") if score is None else score if self.data["maximise"] else -score
