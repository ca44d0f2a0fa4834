"""Early dropping: which trials stop before their last epoch, and which of them go on later."""

import math
from collections.abc import Mapping
from typing import Any

from keras_tuner.engine.trial import Trial, TrialStatus

from deepswarm_tf.tuner.budget import PROGRESS, Budget
from deepswarm_tf.tuner.hyperband import CONTINUES, INITIAL_EPOCH, rungs_below
from deepswarm_tf.tuner.objectives import fitness_of

_FIRST_TURN = 1 / 120  # of the time budget; a turn ends with the epoch in which it runs out
_LATER_TURN = 1 / 5
# Times its first turn, after which a trial is stopped in mid-epoch. Up to there, quick and slow networks are compared
# after one epoch each; a slower one could not have had its later epochs anyway.
_OVERRUN = 5
_CONTINUE_FROM = 0.5  # of the search


class Dropping:
    """A trial that loses at a rung is dropped. One that only runs out of its turn is paused.

    Without turns, the first trials, having no rivals, would use up a short budget before anything was compared.
    """

    def __init__(self, oracle: Any, paused: Mapping[str, int]) -> None:
        self.paused = dict(paused)  # trial → epochs done
        self._oracle = oracle
        self._began: dict[str, float] = {}

    def begin(self, trial: Trial) -> None:
        self._began[trial.trial_id] = self._budget.spent
        self.paused.pop(trial.trial_id, None)

    def turn_left(self, trial: Trial) -> float:
        if CONTINUES in trial.hyperparameters.values:
            return self._budget.left
        return min(self._budget.left, _OVERRUN * self._turn(trial) - self._used(trial))

    def goes_on(self, trial: Trial, epochs: int) -> bool:
        factor = self._oracle.factor
        if epochs == factor ** rungs_below(epochs, factor) and not self._wins_rung(trial, epochs):
            return False
        if self._used(trial) < self._turn(trial):
            return True
        if epochs < self._oracle.max_epochs:
            self.paused[trial.trial_id] = epochs
        return False

    def continuation(self, progress: float) -> dict[str, Any] | None:
        """Values that continue the best paused trial, unless it has stalled or fallen out of the best 1/factor."""
        oracle = self._oracle
        if progress < _CONTINUE_FROM or not (self.paused and oracle.max_epochs):
            return None
        for trial in oracle.get_best_trials(math.ceil(len(oracle.trials) / oracle.factor)):
            if self.paused.get(trial.trial_id, math.inf) < oracle.max_epochs and not self._stalled(trial):
                epochs = self.paused.pop(trial.trial_id)
                return trial.hyperparameters.values | {CONTINUES: trial.trial_id, INITIAL_EPOCH: epochs}
        return None

    @property
    def _budget(self) -> Budget:
        return self._oracle.budget

    def _used(self, trial: Trial) -> float:
        return self._budget.spent - self._began[trial.trial_id]

    def _turn(self, trial: Trial) -> float:
        """The first execution's part of it."""
        if not self._oracle.max_epochs:  # then a paused trial may have no epoch left to go on with
            return math.inf
        share = _LATER_TURN if CONTINUES in trial.hyperparameters.values else _FIRST_TURN
        return self._budget.limit * max(share, 1 / (self._oracle.max_trials or math.inf)) / self._oracle.executions

    def _stalled(self, trial: Trial) -> bool:
        """No gain in its last two epochs."""
        curve = [observation.mean() for observation in trial.metrics.get_history(PROGRESS)]
        return len(curve) > 2 and curve[-1] == curve[-3]

    def _wins_rung(self, trial: Trial, epochs: int) -> bool:
        """Whether it is in the best 1/factor of those that got this far. A tie goes to the one that was there first."""
        field = {
            other.trial_id: fitness_of(observation.mean(), self._oracle.objective)
            for other in self._oracle.trials.values()
            if other.status != TrialStatus.FAILED and other.metrics.exists(PROGRESS)
            for observation in other.metrics.get_history(PROGRESS)
            if observation.step == epochs
        }
        own = field[trial.trial_id]
        return math.isfinite(own) and sum(one >= own for one in field.values()) <= math.ceil(
            len(field) / self._oracle.factor
        )
