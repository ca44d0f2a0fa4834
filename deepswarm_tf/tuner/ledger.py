"""Keeps a strategy in step with an oracle's trials, and records each step so that a reload can replay it."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from keras_tuner.engine.trial import Trial, TrialStatus

from deepswarm_tf.settings.schema import SearchSettings
from deepswarm_tf.strategies import Pace, Proposal, make_strategy
from deepswarm_tf.tuner.objectives import fitness_of
from deepswarm_tf.tuner.reading import values_that_mattered
from deepswarm_tf.tuner.space import HyperparameterSpace

_SCREENED = 240  # a walk among hyperparameters is much cheaper than one among layers


class Ledger:
    def __init__(self, settings: SearchSettings, objective: Any, state: Mapping[str, Any]) -> None:
        """`state` is that of an earlier ledger, or empty."""
        self._objective = objective
        self._space = HyperparameterSpace()
        self.strategy = make_strategy(self._space, settings, minimise=objective.direction == "min")
        self.strategy.screened = _SCREENED
        self.names_read: dict[str, list[str]] = state.get("names_read", {})
        self._events: list[dict[str, Any]] = []
        self._proposals: dict[str, Proposal] = {}
        self._told: set[str] = set()
        # The trials of any other strategy or oracle are introduced instead, at the next proposal.
        for event in state["events"] if state.get("strategy") == settings.strategy else ():
            if "proposal" in event:
                proposal = Proposal.from_plain(event["proposal"])
                self.strategy.accept(proposal)
                self._proposed(event["trial"], proposal)
            else:
                self._tell(event)

    def get_state(self) -> dict[str, Any]:
        return {"strategy": self.strategy.settings.strategy, "events": self._events, "names_read": self.names_read}

    def next_values(
        self, trial_id: str, hyperparameters: list[Any], ended: Sequence[Trial], pace: Pace, is_hurried: bool
    ) -> dict[str, Any] | None:
        self._space.extend(hyperparameters)
        for trial in ended:
            if trial.trial_id not in self._told:
                self._learn_from(trial)
        completed = [trial for trial in ended if trial.status == TrialStatus.COMPLETED]
        failed = [trial.hyperparameters.values for trial in ended if trial.status != TrialStatus.COMPLETED]
        self._space.settle(values_that_mattered(completed, self.names_read), failed)
        self.strategy.space_changed()
        proposal = self.strategy.ask(replace(pace, log_prior=self._space.moderation) if is_hurried else pace)
        if proposal is None:
            return None
        self._proposed(trial_id, proposal)
        return json.loads(proposal.candidate.key)

    def _learn_from(self, trial: Trial) -> None:
        # Its values are more than were proposed if it met new names, which took their defaults.
        actual = self._space.candidate(trial.hyperparameters.values)
        if trial.trial_id not in self._proposals:
            if self.strategy.knows(actual):
                return
            self._proposed(trial.trial_id, self.strategy.introduce(actual))
        completed = trial.status == TrialStatus.COMPLETED
        event = {"trial": trial.trial_id, "fitness": fitness_of(trial.score, self._objective) if completed else None}
        if actual.key != self._proposals[trial.trial_id].candidate.key:
            event["actual"] = {"choices": actual.choices, "traits": actual.traits}
        self._tell(event)

    def _proposed(self, trial_id: str, proposal: Proposal) -> None:
        self._proposals[trial_id] = proposal
        self._events.append({"trial": trial_id, "proposal": proposal.to_plain()})

    def _tell(self, event: dict[str, Any]) -> None:
        proposal = self._proposals[event["trial"]]
        candidate = replace(proposal.candidate, **event.get("actual", {}))
        self.strategy.tell(replace(proposal, candidate=candidate), event["fitness"])
        self._told.add(event["trial"])
        self._events.append(event)
