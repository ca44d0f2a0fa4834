"""KerasTuner oracles that ask and tell one of our strategies."""

import copy
import math
import os
import secrets
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

import keras_tuner
from keras_tuner.engine.trial import Trial, TrialStatus
from pydantic import Field

from deepswarm_tf.settings.schema import ColonySettings, Count, Duration, GeneticSettings, SearchSettings, Whole
from deepswarm_tf.strategies import Pace
from deepswarm_tf.tuner.arguments import checked
from deepswarm_tf.tuner.budget import PROGRESS, SECONDS_LEFT, TURN_LEFT, Budget
from deepswarm_tf.tuner.dropping import Dropping
from deepswarm_tf.tuner.files import save_whole
from deepswarm_tf.tuner.hyperband import CONTINUES, DEFAULT_EPOCHS, INITIAL_EPOCH, values_at_end, values_at_start
from deepswarm_tf.tuner.ledger import Ledger
from deepswarm_tf.tuner.objectives import diverged, with_directions
from deepswarm_tf.tuner.reading import WatchedHyperParameters

_CAUTIOUS_TRIALS = 20
_DEFAULT_TRIALS = 10
_DEFAULT_FACTOR = 3


class StrategyOracle(keras_tuner.Oracle):
    """Takes the arguments of `RandomSearchOracle`, and these:

    time_budget: seconds, or such as "10m", for the whole search, over all reloads.
    max_epochs, factor: either one turns on early dropping; only the best 1/factor go on at each rung.
    hyperband_iterations: multiplies the default `max_trials`.
    settings: the strategy's section of a settings file, as a dict.
    """

    strategy_name: ClassVar[str]
    settings_type: ClassVar[type]
    _retry_queue: list[str]

    def __init__(
        self,
        objective: Any = None,
        max_trials: int | Literal["auto"] | None = "auto",
        seed: int | None = None,
        hyperparameters: keras_tuner.HyperParameters | None = None,
        allow_new_entries: bool = True,
        tune_new_entries: bool = True,
        max_retries_per_trial: int = 0,
        max_consecutive_failed_trials: int = 3,
        *,
        time_budget: float | str | None = None,
        max_epochs: int | None = None,
        factor: int | None = None,
        hyperband_iterations: int = 1,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.time_budget = checked("time_budget", time_budget, Duration)
        self.max_epochs = checked("max_epochs", max_epochs, Count)
        self.factor = checked("factor", factor, Annotated[int, Field(ge=2)]) or (max_epochs and _DEFAULT_FACTOR)
        iterations = checked("hyperband_iterations", hyperband_iterations, Count) or 1
        if max_trials == "auto":
            max_trials = None if self.time_budget else iterations * max(_DEFAULT_TRIALS, self.max_epochs or 0)
        super().__init__(
            objective=with_directions(objective),
            max_trials=checked("max_trials", max_trials, Whole),
            hyperparameters=hyperparameters,
            allow_new_entries=allow_new_entries,
            tune_new_entries=tune_new_entries,
            seed=1,  # the base class takes 0 for "none", and then draws from the global generator
            max_retries_per_trial=max_retries_per_trial,
            max_consecutive_failed_trials=max_consecutive_failed_trials,
        )
        self.seed = secrets.randbelow(2**31) if seed is None else checked("seed", seed, int)
        self.budget = Budget(self.time_budget)
        self.executions = 1  # for each trial; they share its turn
        self.epochs = self.max_epochs or DEFAULT_EPOCHS  # that a trial is told it may have
        self._section = checked("settings", settings or {}, self.settings_type)
        self._dropping = Dropping(self, {})
        self.ledger = self._open_ledger({})

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        ended = [self.trials[ended_id] for ended_id in self.end_order]
        # The strategy learns from first turns only, which are on equal terms.
        first_turns = [trial for trial in ended if CONTINUES not in trial.hyperparameters.values]
        pace = self._pace()
        values = self._dropping.continuation(pace.progress)
        if values is None:
            # A time budget may allow only a few trials, and the ends of ranges are where the costliest networks lie.
            is_hurried = self.time_budget is not None and len(first_turns) < _CAUTIOUS_TRIALS
            values = self.ledger.next_values(trial_id, self.hyperparameters.space, first_turns, pace, is_hurried)
        if values is None:
            values = self._dropping.continuation(progress=1.0)
        if values is not None:
            return {"status": TrialStatus.RUNNING, "values": values}
        # A space that is declared inside `run_trial` looks exhausted until the first trial ends.
        waiting = self.ongoing_trials and not ended
        return {"status": TrialStatus.IDLE if waiting else TrialStatus.STOPPED, "values": None}

    @keras_tuner.synchronized
    def create_trial(self, tuner_id: str) -> Trial:
        self.budget.start()
        is_new_attempt = tuner_id not in self.ongoing_trials
        if is_new_attempt and self.budget.is_up:
            self.tuner_ids.discard(tuner_id)  # retries stay queued, for a larger budget
            trial = Trial(self.get_space(), status=TrialStatus.STOPPED)
        else:
            trial = super().create_trial(tuner_id)
        if trial.status == TrialStatus.RUNNING:
            if is_new_attempt:
                trial.hyperparameters = WatchedHyperParameters.from_config(trial.hyperparameters.get_config())
                trial.metrics.metrics.clear()  # an earlier attempt's NaN would be averaged into this one's score
                self._dropping.begin(trial)
                if self.factor:
                    values = trial.hyperparameters.values
                    values |= values_at_start(self.epochs, values.get(INITIAL_EPOCH, 0), self.factor)
            self._allow_time(trial)
        elif not self.ongoing_trials:
            self.budget.pause()
        return trial

    @keras_tuner.synchronized
    def update_trial(self, trial_id: str, metrics: Mapping[str, float], step: int = 0) -> Trial:
        """Given only "tuner/progress" after epoch number `step`, answers with the status STOPPED to drop the trial."""
        if set(metrics) != {PROGRESS}:
            return super().update_trial(trial_id, metrics, step)
        trial = self.trials[trial_id]
        if not trial.metrics.exists(PROGRESS):
            trial.metrics.register(PROGRESS, self.objective.direction)
        trial.metrics.update(PROGRESS, metrics[PROGRESS], step)
        answer = copy.copy(trial)
        if self.factor and not self._dropping.goes_on(trial, step):
            answer.status = TrialStatus.STOPPED
        self._allow_time(trial)
        return answer

    @keras_tuner.synchronized
    def end_trial(self, trial: Trial) -> None:
        metrics = self.trials[trial.trial_id].metrics
        for name in (SECONDS_LEFT, TURN_LEFT):
            metrics.metrics.pop(name, None)
        if self.factor and metrics.exists(PROGRESS):
            trial.hyperparameters.values |= values_at_end(int(metrics.get_history(PROGRESS)[-1].step), self.factor)
        if names := getattr(trial.hyperparameters, "names_read", None):
            self.ledger.names_read[trial.trial_id] = sorted(names)
        super().end_trial(trial)

    def score_trial(self, trial: Trial) -> None:
        super().score_trial(trial)
        if diverged(trial):
            trial.score = math.nan

    def get_best_trials(self, num_trials: int = 1) -> list[Trial]:
        """Unlike the base class, never makes up the number with failed trials."""
        return [trial for trial in super().get_best_trials(num_trials) if trial.status == TrialStatus.COMPLETED]

    def get_state(self) -> dict[str, Any]:
        ours = {"ledger": self.ledger.get_state(), "seconds": self.budget.spent, "paused": self._dropping.paused}
        return super().get_state() | ours

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self.budget = Budget(self.time_budget, state.get("seconds", 0.0))
        self._dropping = Dropping(self, state.get("paused", {}))
        self.ledger = self._open_ledger(state.get("ledger", {}))

    def save(self) -> None:
        save_whole(self._get_oracle_fname(), self.get_state())

    def reload(self) -> None:
        super().reload()
        # The base class saves a trial that has just ended as still running, and would run it again.
        self._retry_queue = [
            trial_id for trial_id in dict.fromkeys(self._retry_queue) if trial_id not in self.end_order
        ]

    def _save_trial(self, trial: Trial) -> None:
        path = os.path.join(self._get_trial_dir(trial.trial_id), "trial.json")
        save_whole(path, trial.get_state())

    def _record_values(self, trial: Trial) -> None:
        """The base class drops or redraws the value of a name that is also declared in an inactive scope."""
        hyperparameters = trial.hyperparameters
        values = hyperparameters.values
        active = {
            hp.name: values[hp.name]
            for hp in hyperparameters.space
            if hp.name in values and hyperparameters.is_active(hp)
        }
        super()._record_values(trial)
        hyperparameters.values.update(active)

    def _allow_time(self, trial: Trial) -> None:
        if self.time_budget:
            for name, seconds in ((SECONDS_LEFT, self.budget.left), (TURN_LEFT, self._dropping.turn_left(trial))):
                trial.metrics.metrics.pop(name, None)
                trial.metrics.register(name, "max")
                trial.metrics.update(name, seconds)

    def _open_ledger(self, state: Mapping[str, Any]) -> Ledger:
        name = self.strategy_name
        settings = SearchSettings.model_validate({"strategy": name, "seed": self.seed % 2**64, name: self._section})
        return Ledger(settings, self.objective, state)

    def _pace(self) -> Pace:
        begun = len(self.trials)
        progress = max(self.budget.spent / self.budget.limit, begun / (self.max_trials or math.inf))
        if self.time_budget is None:
            return Pace(progress, self.max_trials)
        return Pace(progress, round(begun / progress) if begun else _DEFAULT_TRIALS)


class AntColonyOracle(StrategyOracle):
    """Guided ant colony search for any KerasTuner tuner. `settings` takes the keys of the `aco` section."""

    strategy_name = "aco"
    settings_type = ColonySettings


class GeneticOracle(StrategyOracle):
    """Guided genetic search for any KerasTuner tuner. `settings` takes the keys of the `ga` section."""

    strategy_name = "ga"
    settings_type = GeneticSettings
